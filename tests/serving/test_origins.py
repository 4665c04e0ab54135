"""The guard against other sites' pages, before an app that answers everything."""

import asyncio

import pytest
from helpers import needs

from hf_caption import InputError


def ask(headers, method="GET", **options):
    needs("starlette")
    from starlette.responses import Response

    from hf_caption.serving.origins import OriginGuard

    sent = []

    async def send(message):
        sent.append(message)

    pairs = [(name.encode(), value.encode()) for name, value in ({"host": "127.0.0.1:8000"} | headers).items()]
    asyncio.run(OriginGuard(Response(), **options)({"type": "http", "method": method, "headers": pairs}, None, send))
    return sent[0]["status"], dict(sent[0]["headers"])


def test_only_names_that_no_site_can_own_are_accepted_as_host():
    for host in ("127.0.0.1", "LocalHost:80", "localhost.", "[::1]:8000", "0.0.0.0:8000", "host.docker.internal:1"):
        assert ask({"host": host})[0] == 200, host
    for host in ("photos.example", "localhost.example", "127.0.0.1.example", "a.example@localhost", "[", ""):
        assert ask({"host": host})[0] == 403, host
        assert ask({"host": host, "origin": f"http://{host}"}, allowed=["*"])[0] == 403, host
    assert ask({"host": "photos.example"}, any_host=True)[0] == 200
    assert ask({"host": "photos.example"}, allowed=["https://photos.example"])[0] == 200


def test_only_our_own_and_allowed_pages_may_call():
    assert ask({"origin": "http://127.0.0.1:8000"})[0] == 200
    for origin in ("https://photos.example", "null", "http://127.0.0.1:3000"):
        assert ask({"origin": origin})[0] == ask({"origin": origin}, any_host=True)[0] == 403
    statuses = [ask({"sec-fetch-site": "cross-site", "sec-fetch-dest": use})[0] for use in ("image", "document")]
    assert statuses == [403, 200]


def test_an_allowed_origin_gets_its_preflight_however_it_was_typed():
    preflight = {"origin": "https://photos.example", "access-control-request-method": "POST"}
    preflight["access-control-request-headers"] = "authorization"
    assert ask(preflight, "OPTIONS")[0] == 403
    from hf_caption.serving.origins import parse_origins

    status, headers = ask(preflight, "OPTIONS", allowed=parse_origins("HTTPS://Photos.example:443/"))
    assert status == 200 and headers[b"access-control-allow-origin"] == b"https://photos.example"
    assert headers[b"access-control-allow-headers"] == b"authorization"
    for typed in ("photos.example", "https://photos.example/app", "https://a.example,https://b.example"):
        with pytest.raises(InputError, match="An origin is"):
            parse_origins([typed])
