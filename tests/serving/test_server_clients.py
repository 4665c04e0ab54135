"""What other programs send, in the form that their source has, to a model with keywords and trust."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest
from helpers import needs
from open_folder import save_open_model
from PIL import Image, ImageDraw, ImageFont
from running_server import DATA_URL, ENCODED, KEY, PHOTO, having, running

from hf_caption import Captioner

STRING = {"type": "string"}
CHAT = {
    "model": "any",
    "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": DATA_URL}}]}],
}
INPUT = {"model": "any", "input": [{"role": "user", "content": [{"type": "input_image", "image_url": DATA_URL}]}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_open_model(tmp_path_factory.mktemp("open"))


@pytest.fixture(scope="module")
def server(folder):
    with running(folder) as client:
        yield client


@pytest.fixture(scope="module")
def row(server):
    return server.send("/caption?keywords=5&details=true", PHOTO)[1]


@pytest.fixture(scope="module")
def ollama(server):
    needs("ollama")
    from ollama import Client

    return Client(server.url, headers={"Authorization": f"Bearer {KEY}"})


@pytest.fixture(scope="module")
def openai(server):
    needs("openai")
    from openai import OpenAI

    return OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0, _strict_response_validation=True)


def test_open_webui(server, row, ollama):
    version = server.send("/api/version")[1]["version"]
    assert tuple(map(int, version.split("."))) >= (0, 1, 16)
    assert [model.model for model in ollama.ps().models] == [model.model for model in ollama.list().models]
    messages = [{"role": "user", "content": "Hello"}]
    greeting = ollama.chat("tiny:latest", messages).message
    assert "captions images" in greeting.content
    messages += [greeting, {"role": "user", "content": "", "images": [PHOTO]}]
    assert ollama.chat("tiny:latest", messages).message.content == row["caption"]


def test_frigate(row, ollama, openai):
    assert not ollama.show("tiny").get("error")
    answer = ollama.generate("tiny", "Describe the person.", images=[PHOTO], options={"repeat_penalty": 1.05})
    assert answer["response"] == row["caption"]
    assert openai.models.retrieve("tiny").id == "tiny"


def test_home_assistant(row, ollama):
    tool = {"type": "function", "function": {"name": "HassTurnOn", "parameters": having(name=STRING)}}
    messages = [{"role": "system", "content": "Hi."}, {"role": "user", "content": "Who is it?", "images": [PHOTO]}]
    options = {"tools": [tool], "keep_alive": "-1s", "options": {"num_ctx": 8192}, "think": False}
    pieces = list(ollama.chat("tiny:latest", messages, stream=True, format=having(description=STRING), **options))
    assert json.loads("".join(piece.message.content for piece in pieces)) == {"description": row["caption"]}
    assert not any(piece.message.tool_calls for piece in pieces)


def test_a_lightroom_plugin(server, row):
    assert "vision" in server.send("/api/show", {"model": "tiny:latest"})[1]["capabilities"]
    texts = dict.fromkeys(["Image caption", "Image title", "Image Alt Text"], STRING)
    schema = having(**texts, keywords={"type": "array", "items": STRING})
    request = CHAT | {"response_format": {"type": "json_schema", "json_schema": {"name": "results", "schema": schema}}}
    (choice,) = server.send("/v1/chat/completions", request)[1]["choices"]
    assert json.loads(choice["message"]["content"]) == dict.fromkeys(texts, row["caption"]) | {
        "keywords": row["keywords"]
    }


def test_photoprism(server, row):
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
    labels = [{"name": word, "confidence": row["trust"], "topicality": row["trust"]} for word in row["keywords"]]
    assert labels and server.send("/caption?keywords=1", PHOTO)[1]["keywords"] == row["keywords"][:1]
    assert server.send("/api/generate", ollama)[1]["response"] == row["caption"]
    assert json.loads(server.send("/api/generate", ollama | {"format": "json"})[1]["response"])["labels"] == labels
    (message,) = server.send("/v1/responses", openai)[1]["output"]
    assert json.loads(message["content"][0]["text"]) == {"labels": labels}


def test_a_forced_tool_call_is_filled_and_an_offered_tool_is_left(row, openai):
    function, expected = {"name": "save", "parameters": having(altText=STRING)}, {"altText": row["caption"]}
    tools = [{"type": "function", "function": each} for each in ({"name": "other"}, function)]
    assert openai.chat.completions.create(**CHAT, tools=tools).choices[0].message.content == row["caption"]
    named = {"type": "function", "function": {"name": "save"}}
    with openai.chat.completions.stream(**CHAT, tools=tools, tool_choice=named) as stream:
        streamed = stream.get_final_completion()
    for completion in (streamed, openai.chat.completions.create(**CHAT, tools=tools[1:], tool_choice="required")):
        (call,) = completion.choices[0].message.tool_calls
        assert call.function.name == "save" and json.loads(call.function.arguments) == expected

    request = INPUT | {"tools": [{"type": "function"} | function], "tool_choice": {"type": "function", "name": "save"}}
    with openai.responses.stream(**request) as stream:
        streamed = stream.get_final_response()
    for response in (streamed, openai.responses.create(**request)):
        (call,) = response.output
        assert call.name == "save" and json.loads(call.arguments) == expected


def test_embeddings_of_texts_and_images_keep_their_order(server, openai):
    (image,), (dog, ball) = server.captioner.embed([PHOTO]), server.captioner.embed_text(["a dog", "a ball"])
    inputs = ["a dog", DATA_URL, ENCODED, {"type": "image_url", "image_url": {"url": DATA_URL}}, *["a ball"] * 9]
    lenient = openai.copy(_extra_kwargs={"_strict_response_validation": False})  # its types leave out its own default
    for client, encoding in ((lenient, {}), (openai, {"encoding_format": "float"})):
        data = client.embeddings.create(model="any", input=inputs, **encoding).data
        assert [each.index for each in data] == list(range(13))
        np.testing.assert_allclose([each.embedding for each in data], [dog, *[image] * 3, *[ball] * 9], atol=1e-5)
    assert len(lenient.embeddings.create(model="any", input="a dog", dimensions=len(dog)).data) == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"input": []}, "at least 1"),
        ({"input": " "}, "from 1 to"),
        ({"input": [[101, 7]]}, "not the tokens"),
        ({"input": ["a dog"] * 2049}, "at most 2048"),
        ({"input": "data:image/png;base64,AAAA"}, "not an image"),
        ({"input": [{"image_url": "photo.jpg"}]}, "opens no URL"),
        ({"input": "a dog", "dimensions": 3}, "cannot be shortened"),
        ({"input": "photo.jpg", "modality": "image"}, "modality"),
    ],
)
def test_what_cannot_be_embedded_is_told_its_cause(body, cause, server):
    status, answer = server.send("/v1/embeddings", body)
    assert status == 400 and cause in answer["error"]["message"]


def test_requests_that_wait_together_each_get_their_own_switches(server, row):
    word = row["keywords"][0]
    queries = {
        "detail=brief": {"detail": "brief"},
        "detail=full": {"detail": "full"},
        f"detail=full&without={quote(word)},+a+road&without=bus": {
            "detail": "full",
            "without": [word, "a road", "bus"],
        },
        "neutral=true": {"neutral": True},
    }
    expected = [server.captioner([PHOTO], details=True, keywords=5, **options)[0] for options in queries.values()]
    assert expected[1] != expected[2]
    server.captioner.options.clear()
    server.captioner.free.clear()
    with ThreadPoolExecutor(4) as pool:
        rows = pool.map(lambda query: server.send(f"/caption?details=true&keywords=5&{query}", PHOTO)[1], queries)
        server.wait_for_requests(4)
        server.captioner.free.set()
        assert list(rows) == expected
    assert all(each | {"details": True, "keywords": 5} in server.captioner.options for each in queries.values())


def test_a_chat_takes_switches_and_gives_phrases(server, ollama, openai):
    brief, full = (server.captioner([PHOTO], details=True, detail=detail)[0] for detail in ("brief", "full"))
    server.captioner.options.clear()
    for wanted, switch in ((brief, {"detail": "brief"}), (full, {"detail": "full"})):
        assert ollama.generate("any", images=[PHOTO], options=switch).response == wanted["caption"]
        assert openai.responses.create(**INPUT, extra_body=switch).output_text == wanted["caption"]
        assert openai.responses.create(**INPUT, extra_query=switch).output_text == wanted["caption"]
    assert [each["detail"] for each in server.captioner.options] == ["brief"] * 3 + ["full"] * 3
    schema = having(phrases={"type": "array", "items": having(text=STRING, trust={"type": "number"})})
    answer = ollama.generate("any", images=[PHOTO], format=schema, options={"detail": "full"})
    assert json.loads(answer.response) == {"phrases": full["phrases"]}


def test_a_request_changes_the_servers_switches_but_lifts_no_word(folder, row, monkeypatch):
    seen = []
    monkeypatch.setattr(Captioner, "__call__", lambda _, images, **options: seen.append(options) or [row] * len(images))
    with running(folder, detail="brief", without=["dog"], neutral=True) as strict:
        strict.send("/caption", PHOTO)
        strict.send("/caption?detail=full&neutral=false&without=cat", PHOTO)
    assert [{name: options.get(name) for name in ("detail", "without", "neutral")} for options in seen[-2:]] == [
        {"detail": "brief", "without": ["dog"], "neutral": True},
        {"detail": "full", "without": ["dog", "cat"], "neutral": None},
    ]


def test_a_text_field_gets_the_writing_or_else_a_400_that_names_the_extra(server, monkeypatch):
    sign = Image.new("RGB", (320, 96), "white")
    ImageDraw.Draw(sign).text((20, 30), "Sales by region", "black", ImageFont.load_default(32))
    sign.save(content := io.BytesIO(), "PNG")
    request = {
        "images": [base64.b64encode(content.getvalue()).decode()],
        "format": having(text=STRING),
        "stream": False,
    }
    with monkeypatch.context() as patch:
        patch.setattr("hf_caption.inference.reading.ocr.is_installed", lambda: False)
        status, answer = server.send("/api/generate", request)
        assert status == 400 and "ocr extra" in answer["error"]
    needs("rapidocr")
    assert json.loads(server.send("/api/generate", request)[1]["response"]) == {"text": "Sales by region"}
