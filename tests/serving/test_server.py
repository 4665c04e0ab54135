"""The server on loopback, called with OpenAI's and Ollama's own clients."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import urlparse

import pytest
from helpers import needs
from running_server import DATA_URL, ENCODED, KEY, PHOTO, Client, having, png, running

from hf_caption import Captioner, InputError
from hf_caption.serving import serve
from hf_caption.serving.schemas import fill_schema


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
    assert "holds no image" in client.responses.create(model="any", input="Hello").output_text
    with pytest.raises(openai.BadRequestError, match="holds no image"):
        client.responses.parse(model="any", input="Hello", text_format=Described)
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
        ("/caption?keywrods=5", PHOTO, 400, "no option 'keywrods'"),
        ("/api/generate?detial=brief", {"images": [ENCODED]}, 400, "no option 'detial'"),
        ("/caption?detail=low", PHOTO, 400, "'brief', 'normal' or 'full'"),
        ("/caption?detail=brief", PHOTO, 400, "detail"),
        ("/api/generate", {"images": [ENCODED], "without": "dog," * 2000}, 400, "at most 1000"),
        ("/api/chat", {"messages": [{"content": [{"image_url": DATA_URL}]}]}, 400, "content"),
        (
            "/v1/responses",
            {"input": [{"content": [{"image_url": DATA_URL}]}, {"content": [{"type": "input_image", "file_id": "f"}]}]},
            400,
            "file_id",
        ),
        ("/v1/chat/completions", {"messages": [{"content": [{"type": "file", "file": {}}]}]}, 400, "file_id"),
        ("/v1/chat/completions", {"messages": [], "tool_choice": "required"}, 400, "cannot choose a tool"),
    ],
    ids=count(),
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


def test_a_schema_is_filled_by_its_names():
    tags = having(tags={"type": "array", "items": {"type": "string"}, "maxItems": 1}, Alt={"type": ["string", "null"]})
    assert fill_schema(tags, FACTS) == {"tags": ["dog"], "Alt": "a dog"}
    nested = having(labels={"items": {"$ref": "#/$defs/Label"}}) | {"$defs": {"Label": having(label={})}}
    assert fill_schema(nested, FACTS) == {"labels": [{"label": "dog"}, {"label": "lawn"}]}


@pytest.mark.parametrize("name", ["altText", "alt-text", "Image Alt Text", "image_description", "shortCaption"])
@pytest.mark.parametrize(
    "rules",
    [{"type": "STRING", "nullable": True}, {"oneOf": [{"type": "null"}, {"type": "string"}], "default": None}],
)
def test_a_field_is_known_however_it_is_spelt_and_an_unknown_one_is_null_if_it_may_be(name, rules):
    schema = having(**{name: rules, "Keywords": rules, "licence plate": rules})
    assert fill_schema(schema, FACTS) == {name: "a dog", "Keywords": "dog, lawn", "licence plate": None}
    with pytest.raises(InputError, match="none of its properties"):
        fill_schema(having(age=rules), FACTS)


@pytest.mark.parametrize(
    "rules",
    [{"type": "integer"}, {"maxLength": 3}, {"pattern": "^b"}, {"enum": ["x"]}, {"$ref": "#"}, {"anyOf": 1}, 7, []],
)
def test_a_schema_that_cannot_be_met_is_refused(rules):
    with pytest.raises(InputError, match="Cannot answer in this JSON schema"):
        fill_schema(having(caption=rules), FACTS)


def test_a_foreign_host_or_origin_is_refused(server):
    assert server.send("/caption", PHOTO, Host="photos.example")[0] == 403
    assert server.send("/caption", PHOTO, Origin="https://photos.example")[0] == 403
    with server.connect() as connection:  # a preflight holds no key
        headers = {"Origin": "https://allowed.example", "Access-Control-Request-Method": "POST"}
        connection.request("OPTIONS", "/api/chat", headers=headers)
        assert connection.getresponse().headers["Access-Control-Allow-Origin"] == "https://allowed.example"


@pytest.mark.parametrize("before", [b"", b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_a_client_that_stalls_in_its_headers_is_closed(before, server, monkeypatch):
    monkeypatch.setattr("hf_caption.serving.connections.HEADER_SECONDS", 0.3)
    with socket.create_connection(("127.0.0.1", urlparse(server.url).port), timeout=60) as connection:
        if before:
            connection.sendall(before)
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        connection.sendall(b"POST /caption HTTP/1.1\r\nHost: loc")
        assert connection.recv(1000) == b""


def test_a_client_that_stalls_in_its_body_is_told(server, monkeypatch):
    monkeypatch.setattr("hf_caption.serving.intake.UPLOAD_SECONDS", 0.05)
    assert server.send("/caption", b"half", **{"Content-Length": "8"})[0] == 408


def test_the_work_of_a_client_that_leaves_is_dropped(server):
    server.captioner.sizes.clear()
    server.captioner.free.clear()
    with ThreadPoolExecutor(1) as pool:
        staying = pool.submit(server.send, "/caption", PHOTO)
        while not server.captioner.sizes:
            server.wait_for_requests(1)
        with server.connect() as leaving:
            body = json.dumps({"images": [ENCODED] * 3})
            leaving.request("POST", "/api/generate", body, {"Authorization": f"Bearer {KEY}"})
            server.wait_for_requests(2)
        server.wait_for_requests(1)
        server.captioner.free.set()
        assert staying.result()[0] == 200
    assert server.send("/caption", PHOTO)[0] == 200 and server.captioner.sizes == [1, 1]


def test_a_cache_that_is_deleted_under_the_server_is_made_again(model_folder, tmp_path, monkeypatch):
    Captioner(model_folder, backend="onnx")  # the export, which other tests share
    for name in ("cache", "spare"):
        shutil.copytree(os.environ["HF_CAPTION_CACHE"], tmp_path / name, copy_function=os.link)
    monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("hf_caption.inference.sessions.available_cores", lambda: 2)
    with running(model_folder, backend="onnx") as server:
        expected = server.send("/caption", PHOTO)[1]["caption"]
        shutil.rmtree(tmp_path / "cache")
        both = server.send("/api/generate", {"images": [ENCODED] * 2, "stream": False})[1]["response"]
        assert both == f"{expected}\n{expected}" and not (tmp_path / "cache").exists()
        monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path / "spare"))  # this spares a second export
        monkeypatch.setattr("hf_caption.inference.sessions.available_cores", lambda: 3)  # a graph is opened again
        assert server.send("/caption", PHOTO) == (200, {"caption": expected})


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
