"""Answer requests for captions over HTTP, in our own API, OpenAI's and Ollama's."""

import signal
import sys
from argparse import ArgumentParser
from typing import Any

from .common.shared import add_captioner_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: this machine alone)")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes any free one")
    parser.add_argument("--api-key", metavar="KEY", help="require this bearer token (default: $HF_CAPTION_API_KEY)")
    parser.add_argument(
        "--allow-origin",
        dest="allow_origins",
        action="append",
        default=[],
        metavar="URL",
        help="a site whose pages may call from a browser, such as http://localhost:3000; may be repeated",
    )
    add_captioner_flags(parser)


def run(**arguments: Any) -> None:
    from ..serving import serve

    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on once it has finished
    try:
        serve(**arguments)
    finally:
        signal.signal(signal.SIGTERM, previous)
