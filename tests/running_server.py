"""A server on loopback in a thread of the tests, and what they send to it."""

import base64
import contextlib
import http.client
import io
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlparse

from helpers import needs, noise

from hf_caption import Captioner

KEY = "secret"


def png(seed):
    noise(seed).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


PHOTO = png(0)
ENCODED = base64.b64encode(PHOTO).decode()
DATA_URL = f"data:image/png;base64,{ENCODED}"


class Watched(Captioner):
    """Notes each batch's size and options, and can be held up."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.sizes, self.free = [], threading.Event()
        self.options = []
        self.free.set()

    def __call__(self, images, **options):
        self.sizes.append(len(images))
        self.options.append(options)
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

    def wait_for_requests(self, number):
        deadline = time.monotonic() + 60
        while self.send("/health")[1]["requests"] != number:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@contextlib.contextmanager
def running(model_folder, backend="torch", **defaults):
    needs("fastapi", "uvicorn")
    from hf_caption.serving.app import make_app
    from hf_caption.serving.batching import Batcher
    from hf_caption.serving.connections import make_server

    captioner = Watched(model_folder, backend=backend)
    server = make_server(make_app(Batcher(captioner, defaults), "tiny", KEY, ["https://allowed.example"]))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}", captioner)
        thread.submit(server.run, [listener])
        try:
            yield client
        finally:
            server.should_exit = True


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}
