"""The server on loopback, called with OpenAI's and Ollama's own clients."""

import base64
import contextlib
import http.client
import io
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlparse

import pytest
from helpers import needs, noise
from open_folder import save_open_model

from hf_caption import Captioner, InputError
from hf_caption.serving import serve
from hf_caption.serving.schemas import fill_schema

KEY = "secret"


def png(seed):
    noise(seed).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


PHOTO = png(0)
ENCODED = base64.b64encode(PHOTO).decode()
DATA_URL = f"data:image/png;base64,{ENCODED}"


class Watched(Captioner):
    """Notes each batch's size, and can be held up."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.sizes, self.free = [], threading.Event()
        self.free.set()

    def __call__(self, images, **options):
        self.sizes.append(len(images))
        assert self.free.wait(60)
        return super().__call__(images, **options)


class Client:
    def __init__(self, url, captioner=None):
        self.url, self.captioner = url, captioner

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(urlparse(self.url).netloc, timeout=60))

    def send(self, path, body=None, key=KEY, **headers):
        body = json.dumps(body) if isinstance(body, dict) else body
        with self.connect() as connection:
            connection.request(
                "GET" if body is None else "POST", path, body, headers | {"Authorization": f"Bearer {key}"}
            )
            response = connection.getresponse()
            return response.status, json.load(response)

    def wait_for_requests(self, count):
        deadline = time.monotonic() + 60
        while self.send("/health")[1]["requests"] != count:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@contextlib.contextmanager
def running(model_folder):
    needs("fastapi", "uvicorn")
    import uvicorn

    from hf_caption.serving.app import make_app
    from hf_caption.serving.batching import Batcher

    captioner = Watched(model_folder, backend="torch")
    server = uvicorn.Server(uvicorn.Config(make_app(Batcher(captioner, {}), "tiny", KEY), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}", captioner)
        thread.submit(server.run, [listener])
        try:
            yield client
        finally:
            server.should_exit = True


@pytest.fixture(scope="module")
def server(model_folder):
    with running(model_folder) as client:
        yield client


@pytest.fixture(scope="module")
def text(server):
    return server.captioner([PHOTO])[0]["caption"]


def test_our_route_gives_the_captioners_row(server, text):
    assert server.send("/caption", PHOTO) == (200, {"caption": text})
    assert server.send("/caption?details=true", PHOTO)[1] == server.captioner([PHOTO], details=True)[0]


def test_openais_client(server, text):
    needs("openai")
    import openai
    import pydantic

    class Described(pydantic.BaseModel):
        description: str | None

    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0, _strict_response_validation=True)
    assert [model.id for model in client.models.list()] == ["tiny"]
    parts = [{"type": "text", "text": "Say hello."}, {"type": "image_url", "image_url": {"url": DATA_URL}}]
    chat = {"model": "any", "messages": [{"role": "system", "content": "Hi."}, {"role": "user", "content": parts}]}
    assert client.chat.completions.create(**chat).choices[0].message.content == text
    with client.chat.completions.stream(**chat, stream_options={"include_usage": True}) as stream:
        assert stream.get_final_completion().choices[0].message.content == text
    assert (
        client.chat.completions.parse(**chat, response_format=Described).choices[0].message.parsed.description == text
    )
    loose = client.chat.completions.create(**chat, response_format={"type": "json_object"})
    assert json.loads(loose.choices[0].message.content)["caption"] == text

    request = {"model": "any", "input": [{"role": "user", "content": [{"type": "input_image", "image_url": DATA_URL}]}]}
    assert client.responses.create(**request).output_text == text
    with client.responses.stream(**request) as stream:
        assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == text
        assert stream.get_final_response().output_text == text
    assert client.responses.parse(**request, text_format=Described).output_parsed.description == text
    with pytest.raises(openai.BadRequestError, match="holds no image"):
        client.responses.create(model="any", input="Hello")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_ollamas_client(server, text):
    needs("ollama")
    import ollama

    client = ollama.Client(server.url, headers={"Authorization": f"Bearer {KEY}"})
    assert [model.model for model in client.list().models] == ["tiny:latest"]
    assert client.generate("any").done_reason == "load"
    assert client.generate("any", "Say hello.", images=[PHOTO, PHOTO]).response == f"{text}\n{text}"
    pieces = list(client.generate("any", images=[PHOTO], stream=True))
    assert "".join(piece.response for piece in pieces) == text and pieces[-1].done
    messages = [{"role": "user", "content": "What is this?", "images": [PHOTO]}]
    assert json.loads(client.chat("any", messages, format="json").message.content)["caption"] == text
    assert "".join(piece.message.content for piece in client.chat("any", messages, stream=True)) == text
    with pytest.raises(ollama.ResponseError, match="it requires 'age'"):
        client.chat("any", messages, format={"properties": {"age": {"type": "integer"}}, "required": ["age"]})


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/caption", b"", 400, "empty"),
        ("/caption", __file__.encode(), 400, "not an image"),
        ("/caption?keywords=3", PHOTO, 400, "keywords"),
        ("/caption?keywords=many", PHOTO, 400, "keywords"),
        ("/api/generate", {"images": [__file__]}, 400, "opens no URL or path"),
        ("/api/generate", {"images": [ENCODED] * 17}, 413, "at most 16 images"),
        ("/api/generate", {"images": [7]}, 400, "images.0"),
        ("/api/chat", b"{", 400, "Invalid JSON"),
        ("/api/chat", b'{"x":' + b"[" * 100_000, 400, "recursion limit"),
        ("/api/chat", b"[" + b"[]," * 200_000, 413, "JSON values"),
        ("/v1/chat/completions", {"messages": [{"content": [{"image_url": "OWN/health"}]}]}, 400, "opens no URL"),
        ("/v1/responses", {}, 400, "input"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_told_its_cause(path, body, status, cause, server):
    body = json.dumps(body).replace("OWN", server.url) if isinstance(body, dict) else body
    found, answer = server.send(path, body)
    assert found == status and cause in str(answer["error"])


def test_every_route_but_health_needs_the_key(server):
    for path in ("/caption", "/v1/responses", "/v1/chat/completions", "/api/generate", "/api/chat"):
        assert server.send(path, PHOTO, key="wrong")[0] == 401
    assert [server.send(path, key="é")[0] for path in ("/api/tags", "/v1/models", "/health")] == [401, 401, 200]


def test_waiting_requests_are_batched_a_bad_one_spoils_no_other_and_the_queue_has_an_end(server, monkeypatch):
    monkeypatch.setattr("hf_caption.serving.intake.MAX_REQUESTS", 6)
    images = [png(1), png(2), b"broken", png(3), png(4), png(5)]
    expected = [row.get("caption") for row in server.captioner(images)]
    server.captioner.sizes.clear()
    server.captioner.free.clear()
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda image: server.send("/caption", image), images)
        server.wait_for_requests(6)
        refused = server.send("/caption", PHOTO)
        server.captioner.free.set()
        assert [answer.get("caption") for _, answer in answers] == expected
    assert refused[0] == 429 and len(server.captioner.sizes) <= 3
    assert server.send("/caption", PHOTO)[0] == 200


def test_too_many_bytes_are_refused_whether_announced_or_not(server, monkeypatch):
    assert server.send("/caption", b"", **{"Content-Length": str(10**12)})[0] == 413
    monkeypatch.setattr("hf_caption.serving.intake.MAX_BODY_BYTES", 1000)
    assert server.send("/caption", iter([bytes(600)] * 2))[0] == 413
    monkeypatch.setattr("hf_caption.serving.intake.MAX_HELD_BYTES", 500)
    assert server.send("/caption", bytes(600))[0] == 429
    assert server.send("/caption", PHOTO)[0] == 200


FACTS = {"caption": "a dog", "labels": [{"name": "dog", "confidence": 0.5}, {"name": "lawn", "confidence": 0.5}]}


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def test_a_schema_is_filled_by_its_names():
    tags = having(tags={"type": "array", "items": {"type": "string"}, "maxItems": 1}, Alt={"type": ["string", "null"]})
    assert fill_schema(tags, FACTS) == {"tags": ["dog"], "Alt": "a dog"}
    nested = having(labels={"items": {"$ref": "#/$defs/Label"}}) | {"$defs": {"Label": having(label={})}}
    assert fill_schema(nested, FACTS) == {"labels": [{"label": "dog"}, {"label": "lawn"}]}


def test_photoprisms_requests_get_captions_and_labels(tmp_path):
    number = {"type": "number", "minimum": 0, "maximum": 1}
    label = having(name={"type": "string", "minLength": 1}, confidence=number, topicality=number)
    schema = having(labels={"type": "array", "items": label | {"additionalProperties": False}, "default": []})
    ollama = {"id": "1", "model": "gemma3:latest", "suffix": "", "stream": False, "images": [ENCODED], "options": {}}
    parts = [
        {"type": "input_text", "text": "Label it."},
        {"type": "input_image", "image_url": DATA_URL, "detail": "low"},
    ]
    openai = {"model": "gpt-5-mini", "input": [{"role": "user", "type": "message", "content": parts}]}
    openai |= {
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "name": "v1", "schema": schema}},
    }
    with running(save_open_model(tmp_path)) as server:
        row = server.send("/caption?keywords=5&details=true", PHOTO)[1]
        labels = [{"name": word, "confidence": row["trust"], "topicality": row["trust"]} for word in row["keywords"]]
        assert labels and server.send("/caption?keywords=1", PHOTO)[1]["keywords"] == row["keywords"][:1]
        assert server.send("/api/generate", ollama)[1]["response"] == row["caption"]
        assert json.loads(server.send("/api/generate", ollama | {"format": "json"})[1]["response"])["labels"] == labels
        (message,) = server.send("/v1/responses", openai)[1]["output"]
        assert json.loads(message["content"][0]["text"]) == {"labels": labels}


@pytest.mark.parametrize(
    "rules",
    [{"type": "integer"}, {"maxLength": 3}, {"pattern": "^b"}, {"enum": ["x"]}, {"$ref": "#"}, {"anyOf": 1}, 7, []],
)
def test_a_schema_that_cannot_be_met_is_refused(rules):
    with pytest.raises(InputError, match="Cannot answer in this JSON schema"):
        fill_schema(having(caption=rules), FACTS)


def test_a_port_in_use_is_named(server):
    with pytest.raises(InputError, match="Cannot listen on 127.0.0.1.*another --port"):
        serve(port=urlparse(server.url).port)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_the_command_listens_on_loopback_and_finishes_its_requests_on_sigterm(model_folder, text):
    command = [
        sys.executable,
        "-m",
        "hf_caption",
        "serve",
        "--model",
        model_folder,
        "--backend",
        "torch",
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(process.stdout.readline().strip())
            assert urlparse(client.url).hostname == "127.0.0.1"

            def slowly():
                yield PHOTO[:9]
                client.wait_for_requests(1)
                process.terminate()
                time.sleep(0.5)
                yield PHOTO[9:]

            assert client.send("/caption", slowly()) == (200, {"caption": text})
            assert process.wait(60) == 0
        finally:
            process.kill()
