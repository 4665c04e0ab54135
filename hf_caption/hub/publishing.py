"""Upload a model folder to the Hugging Face Hub."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx, validate_repo_id

from ..core.errors import InputError
from ..files import PathLike
from .backbones import quiet_transformers
from .bundled import load_model, resolve_model

_RECORDS = ("README.md", "training.json")


def check_destination(repo_id: str) -> None:
    """The faults that show without a connection."""
    validate_repo_id(repo_id)
    if get_token() is None:
        raise InputError("Pushing needs a Hugging Face token that may write: run `hf auth login`, or set HF_TOKEN.")


@contextmanager
def _explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, HfHubHTTPError, RuntimeError) as error:
        cause = error.__cause__ if isinstance(error, RuntimeError) else error  # a file's upload wraps its error
        if isinstance(cause, HfHubHTTPError):
            raise OSError(
                f"The Hub refused the upload to {repo_id} ({cause.response.status_code}: "
                f"{cause.server_message or cause.response.reason_phrase}). Check that your token may write there."
            ) from error
        if isinstance(cause, httpx.HTTPError):
            raise OSError(
                f"The connection to the Hub failed ({cause or type(cause).__name__}): check it, and push again."
            ) from error
        raise


def push(folder: PathLike, repo_id: str, *, private: bool = False) -> str:
    """Upload a model folder, or a bundled model, in one commit, and return the repository's URL.

    The model is loaded and saved afresh, so a damaged one is refused, and of the folder's other files
    only its card and training.json go with it. The folder is only read.

    Args:
        private: Whether a repository that is made here is private.
    """
    check_destination(repo_id)
    if not (source := Path(resolve_model(folder))).is_dir():
        raise InputError(f"{os.fspath(folder)} does not exist: give a model's folder.")
    model, processor = load_model(source, "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        with quiet_transformers():
            model.save_pretrained(scratch)
            processor.save_pretrained(scratch)
        files = {path.name: path for path in Path(scratch).iterdir()}
        files |= {name: source / name for name in _RECORDS if (source / name).is_file()}
        with _explained(repo_id):
            api = HfApi()
            repository = api.create_repo(repo_id, private=private or None, exist_ok=True)
            operations = [CommitOperationAdd(name, path) for name, path in sorted(files.items())]
            api.create_commit(repository.repo_id, operations, commit_message="Upload model")
    return str(repository)
