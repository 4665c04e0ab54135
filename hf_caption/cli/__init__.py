"""The `hf-caption` command. A command's module has `add_arguments` and `run`, and imports its work only to run."""

import argparse
import importlib
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence

from tqdm import tqdm

from .. import __version__
from ..core.errors import InputError
from ..extras import naming_extras
from ..files import writing
from .common.shared import is_main_process, with_banned_words

_TRAINING = ("reproduce", "train")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hf-caption", description="Fast, steerable image captioning.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for _, name, _ in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f".{name}", __name__)
        if not hasattr(module, "add_arguments"):
            continue
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run, extra="train" if name in _TRAINING else None)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Results go to standard output and all else to standard error. A user's mistake is one line and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the letters of a name or caption
    arguments = vars(_parser().parse_args(argv))
    logger, handler = logging.getLogger("hf_caption"), _AboveBars()
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    logger.addHandler(handler)
    try:
        with naming_extras("This command", arguments.pop("extra")):
            status = arguments.pop("run")(**with_banned_words(arguments)) or 0
        with writing("standard output"):
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader of our output, such as `head`, has had enough
        return 141
    except (InputError, OSError, ImportError) as error:
        if os.environ.get("HF_CAPTION_DEBUG"):
            raise
        print(f"hf-caption: error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    finally:
        logger.removeHandler(handler)
        _leave_process_group()
        _drop_unwritable_output()


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def _leave_process_group() -> None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()


def _drop_unwritable_output() -> None:
    """Or Python would try once more as it exits, and print the error again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
