"""METEOR and SPICE, which run on Java from pycocoevalcap's files. Where they cannot run, they are None."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path

from .tokenizer import tokenize

logger = logging.getLogger(__name__)


def _text(caption: str) -> str:
    return " ".join(token for token in tokenize(caption) if token != "|")  # METEOR's protocol splits on bars


def _home(metric: str) -> Path | None:
    spec = find_spec("pycocoevalcap")
    if spec is None or not spec.submodule_search_locations or shutil.which("java") is None:
        logger.info(f"{metric} is unavailable. It needs Java, and: pip install pycocoevalcap")
        return None
    return Path(next(iter(spec.submodule_search_locations)))


def _meteor(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float | None:
    """This talks to the jar itself, because pycocoevalcap's wrapper hangs when Java fails."""
    if (home := _home("METEOR")) is None:
        return None
    command = ["java", "-Xmx2G", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-jar", "meteor-1.5.jar"]
    command += ["-", "-", "-stdio", "-l", "en", "-norm"]
    pipe = subprocess.PIPE
    with (
        suppress(OSError, ValueError),
        subprocess.Popen(
            command, cwd=home / "meteor", stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, encoding="utf-8"
        ) as java,
    ):

        def ask(*fields: str, answers: int = 1) -> str:
            assert java.stdin is not None and java.stdout is not None
            print(" ||| ".join(fields), file=java.stdin, flush=True)
            return [java.stdout.readline() for _ in range(answers)][-1].strip()

        pairs = zip(predictions, references, strict=True)
        statistics = [ask("SCORE", *map(_text, group), _text(caption)) for caption, group in pairs]
        return 100 * float(ask("EVAL", *statistics, answers=len(statistics) + 1))
    logger.warning(
        "METEOR is unavailable: Java failed. Check that `java -version` works and that 2 GB of memory are free."
    )
    return None


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Java inherits the process's own standard output, which `redirect_stdout` does not reach."""
    sys.stdout.flush()
    output = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(output, 1)
        os.close(output)


def _spice(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float | None:
    """On first use, pycocoevalcap downloads Stanford CoreNLP into its own folder."""
    if _home("SPICE") is None:
        return None
    from pycocoevalcap.spice.spice import Spice

    truths = {index: list(map(_text, group)) for index, group in enumerate(references)}
    try:
        with _output_to_stderr():
            score, _ = Spice().compute_score(truths, {index: [_text(each)] for index, each in enumerate(predictions)})
    except Exception as error:  # the download, the unzipping and Java each fail in their own ways
        logger.warning(
            f"SPICE is unavailable. It downloads CoreNLP 3.6.0 and needs an older Java, such as 8. ({error})"
        )
        return None
    return 100 * float(score)


def scores(
    predictions: Sequence[str], references: Sequence[Sequence[str]], meteor: bool, spice: bool
) -> dict[str, float | None]:
    return {
        "meteor": _meteor(predictions, references) if meteor else None,
        "spice": _spice(predictions, references) if spice else None,
    }
