"""One ExifTool process, kept running, that reads and writes tags."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .jpeg import is_jpeg, lacks_words

Tags = dict[str, list[str]]
Change = tuple[str, str]  # such as ("XMP-dc:Subject+=", "dog")

PACKET = "XMP:XMP"  # the tag that holds all of a file's XMP, as XML
UNKNOWN_LETTER = "\ufffd"

# ExifTool waits for ever once its input is closed. This tells it to stop when our process ends, even by a kill.
_WATCHER = r"import sys; sys.stdin.read(); print('\n-stay_open\nFalse')"
_CONFIG = str(Path(__file__).with_name("exiftool.config"))
_COMMON = ["-charset", "filename=utf8", "-charset", "utf8", "-charset", "iptc=utf8"]
_GROUPS = ("XMP", "IPTC", "IFD0:", "ExifIFD:", "GPS:", "PNG:", "Photoshop:IPTCDigest", "File:CurrentIPTCDigest")
_SMALL_TAGS = (  # other tags of a RAW file or a TIFF can hold whole pictures
    *"XMP XMP:all IPTC:all IPTCDigest CurrentIPTCDigest ExifIFD:all GPS:all PNG:all".split(),
    *(f"IFD0:{name}" for name in "ImageDescription XP* Artist Copyright Rating Make Model Orientation".split()),
)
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
        command = [find_exiftool(), "-config", _CONFIG, "-stay_open", "True", "-@", "-", "-common_args", *_COMMON]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as tool:
            assert tool.stdin is not None and tool.stdout is not None
            watcher = [sys.executable, "-I", "-S", "-c", _WATCHER]
            try:
                with subprocess.Popen(watcher, stdin=pipe, stdout=tool.stdin, stderr=subprocess.DEVNULL):
                    yield cls(tool.stdin, tool.stdout)
            finally:
                with suppress(BrokenPipeError):
                    tool.stdin.close()

    def read(self, path: str) -> Tags:
        """A file's values, under names such as `XMP-dc:Subject`. A file that cannot be read has none."""
        if path.lower().endswith(".xmp"):
            options = []
        elif lacks_words(path, b"Exif", b"Photoshop", b"ns.adobe.com"):
            return {}
        elif is_jpeg(path):  # this halves the time, but in a PNG it could skip the XMP too
            options = ["-fast2", "-XMP", "-all"]
        else:
            options = [f"-{tag}" for tag in _SMALL_TAGS]
        answer = self._run(["-json", "-b", "-G1", "-n", "-e", *options, _path_argument(path)])
        start = answer.find('[{\n  "SourceFile"')
        (values,) = _DECODER.raw_decode(answer, start)[0] if start >= 0 else [{}]
        found = {tag: value for tag, value in values.items() if tag.startswith(_GROUPS) and value != ""}
        lists = {tag: value if isinstance(value, list) else [value] for tag, value in found.items()}
        return {tag: [_text(tag, str(value)) for value in each] for tag, each in lists.items()}

    def write(self, path: str, changes: Sequence[Change]) -> None:
        """Apply changes to a file. The pixels' bytes are copied as they are."""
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


def _text(tag: str, value: str) -> str:
    if re.fullmatch("base64:([A-Za-z0-9+/=]{4})+", value):  # so ExifTool gives bytes that are not UTF-8
        return UNKNOWN_LETTER if tag == PACKET else _decoded(base64.b64decode(value.removeprefix("base64:") + "=="))
    if tag.startswith("PNG:"):  # ExifTool took it for Windows-1252
        with suppress(UnicodeError):
            return _decoded(b"".join(letter.encode("latin-1" if letter <= "\xff" else "cp1252") for letter in value))
    return value


def _decoded(content: bytes) -> str:
    """Older tags hold UTF-8 or Windows-1252, whatever they declare. The letters of other scripts are left unknown."""
    with suppress(UnicodeError):
        return content.decode()
    is_western = not re.search(rb"[\x80-\xff]{4}", content)
    return content.decode("cp1252" if is_western else "ascii", errors="replace")


def _value_argument(text: str) -> str:
    """An argument is one line, and loses its first space. Under `-E`, entities stand for both."""
    return html.escape(text, quote=False).replace("\n", "&#10;").replace("\r", "&#13;").replace(" ", "&#32;")


def _path_argument(path: str) -> str:
    """An absolute path is never taken for an option or a comment. One with a line break is written as in C."""
    path = os.path.abspath(path)
    if "\n" not in path and "\r" not in path:
        return path
    return "#[CSTR]" + path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
