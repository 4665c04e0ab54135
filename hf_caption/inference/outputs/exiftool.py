"""One ExifTool process, kept running, that reads and writes tags."""

import html
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

Tags = dict[str, list[str]]

# ExifTool waits for ever once its input is closed. This tells it to stop when our process ends, even by a kill.
_WATCHER = r"import sys; sys.stdin.read(); print('\n-stay_open\nFalse')"
_COMMON = ["-charset", "filename=utf8", "-charset", "utf8"]
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)  # ExifTool leaves a text such as 1.50 unquoted


def find_exiftool() -> str:
    if program := shutil.which("exiftool"):
        return program
    raise ImportError("Photo metadata needs ExifTool: install it from exiftool.org, or as libimage-exiftool-perl.")


class ExifTool:
    def __init__(self, commands: IO[bytes], answers: IO[bytes]) -> None:
        self._commands, self._answers = commands, answers

    @classmethod
    @contextmanager
    def running(cls) -> Iterator["ExifTool"]:
        pipe = subprocess.PIPE
        command = [find_exiftool(), "-config", "", "-stay_open", "True", "-@", "-", "-common_args", *_COMMON]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as tool:
            assert tool.stdin is not None and tool.stdout is not None
            watcher = [sys.executable, "-I", "-S", "-c", _WATCHER]
            try:
                with subprocess.Popen(watcher, stdin=pipe, stdout=tool.stdin, stderr=subprocess.DEVNULL):
                    yield cls(tool.stdin, tool.stdout)
            finally:
                with suppress(BrokenPipeError):
                    tool.stdin.close()

    def read(self, path: str, tags: Sequence[str]) -> Tags:
        """A file's values, under names such as `XMP-dc:Subject`. A file that cannot be read has none."""
        options = ["-json", "-G1", "-n", "-e"]
        if _is_jpeg(path):  # this halves the time, but in a PNG it could skip the XMP too
            options.append("-fast2")
        answer = self._run([*options, *(f"-{tag}" for tag in tags), _path_argument(path)])
        start = answer.find('[{\n  "SourceFile"')
        (values,) = _DECODER.raw_decode(answer, start)[0] if start >= 0 else [{}]
        return {tag: texts for tag, value in values.items() if (texts := _texts(value))}

    def write(self, path: str, changes: Sequence[tuple[str, str]]) -> None:
        """Apply changes such as `("XMP-dc:Subject+=", "dog")` to a file. The pixels' bytes are copied as they are."""
        assignments = [f"-{operation}{_value_argument(value)}" for operation, value in changes]
        answer = self._run(["-overwrite_original", "-E", *assignments, _path_argument(path)])
        if "1 image files updated" not in answer:
            lines = answer.strip().splitlines() or ["it gave no answer"]
            cause = next((line for line in lines if line.startswith("Error")), lines[0])
            raise OSError(f"ExifTool says: {cause.removeprefix('Error: ').partition(' - ')[0].strip()}")

    def _run(self, arguments: Sequence[str]) -> str:
        with suppress(BrokenPipeError):
            self._commands.write("\n".join([*arguments, "-execute\n"]).encode(errors="surrogateescape"))
            self._commands.flush()
        lines = []
        while (line := self._answers.readline()).rstrip() != b"{ready}":
            if not line:
                raise ChildProcessError("ExifTool stopped before its work was done. Run again to go on.")
            lines.append(line.rstrip())
        return b"\n".join(lines).decode(errors="replace")


def _is_jpeg(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"\xff\xd8"
    return False


def _texts(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if str(each).strip()]


def _value_argument(text: str) -> str:
    """An argument is one line, and loses its first space. Under `-E`, entities stand for both."""
    return html.escape(text, quote=False).replace("\n", "&#10;").replace("\r", "&#13;").replace(" ", "&#32;")


def _path_argument(path: str) -> str:
    """An absolute path is never taken for an option or a comment. One with a line break is written as in C."""
    path = os.path.abspath(path)
    if "\n" not in path and "\r" not in path:
        return path
    return "#[CSTR]" + path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
