"""A page on which a person checks and corrects the rows of an output."""

from importlib.util import find_spec

from ...files import PathLike
from ...library.reviewing import Review
from ..server import listen

__all__ = ["review"]


def review(output: PathLike, *, port: int = 0) -> None:
    """Print the page's address, which only this machine can reach, and serve it until SIGINT or SIGTERM.

    Args:
        output: A .jsonl or .csv file that `caption` wrote. Each correction is saved in it at once.
        port: 0 takes any free one.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise ImportError("The review page needs FastAPI. In your clone of hf-caption, run: pip install '.[serve]'")
    from ..connections import make_server
    from .app import make_app

    app = make_app(Review(output))
    with listen("127.0.0.1", port) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        make_server(app).run([listener])
