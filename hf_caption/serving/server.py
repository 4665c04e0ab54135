"""Load a model, open a port, and answer until told to stop."""

import ipaddress
import logging
import os
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..files import PathLike
from ..inference.captioner import Captioner
from ..inference.names import read_names

logger = logging.getLogger(__name__)


def serve(
    *,
    model: PathLike | None = None,
    names: PathLike | Sequence[str] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    allow_origins: Sequence[str] = (),
    backend: str = "auto",
    batch_size: int = 8,
    device: str | None = None,
    dtype: str | None = None,
    **generate_kwargs: Any,
) -> None:
    """Print the server's address, and serve until SIGINT or SIGTERM. The requests in flight are then finished.

    Args:
        host: The address to listen on. The default is reachable from this machine alone.
        port: 0 takes any free one.
        api_key: What callers must send as a bearer token. Unless given, `HF_CAPTION_API_KEY`, or else none.
        allow_origins: The sites whose pages may call from a browser, such as `http://localhost:3000`, or `*`.

    The other arguments are those of `hf_caption.inference.caption`.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise ImportError("The server needs FastAPI. In your clone of hf-caption, run: pip install '.[serve]'")
    from .app import make_app
    from .batching import Batcher
    from .connections import make_server
    from .origins import parse_origins

    origins = parse_origins(allow_origins)
    defaults = generate_kwargs | {"without": read_names(generate_kwargs.get("without"))}
    api_key = os.environ.get("HF_CAPTION_API_KEY") if api_key is None else api_key
    if api_key is not None and not api_key.strip():
        raise InputError("The API key is empty: give one, or leave it out.")
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        is_exposed = not ipaddress.ip_address(address).is_loopback
        if api_key is None and is_exposed:
            logger.warning("Anyone who can reach this machine may use the server: consider --api-key.")
        captioner = Captioner(
            model, names=read_names(names), backend=backend, device=device, dtype=dtype, batch_size=batch_size
        )
        model_name = Path(model or "boficap").name or "model"
        app = make_app(Batcher(captioner, defaults), model_name, api_key, origins, any_host=is_exposed)
        print(f"http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
        make_server(app).run([listener])


def check_port(port: int | None) -> None:
    if port is not None and not 0 <= port <= 65535:
        raise InputError(f"A port is a number from 0 to 65535, unlike {port}.")


def listen(host: str, port: int) -> socket.socket:
    check_port(port)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a short answer may wait 40 ms to be sent
    return listener
