"""Reading configuration and secrets from files, however an editor saved them."""

import codecs
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from turngate.protocol.errors import StartupError

MAX_FILE_BYTES = 16 * 1024 * 1024


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in raw[:2]:
        return "utf-16-be" if raw[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, with any line ends."""
    try:
        with path.expanduser().open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except (OSError, RuntimeError) as error:
        raise StartupError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise StartupError(f"{path} is larger than {MAX_FILE_BYTES} bytes")
    try:
        return re.sub(r"\r\n?", "\n", raw.decode(_encoding(raw)))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise StartupError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise StartupError(f"{path} is nested too deeply") from None
    except ValueError as error:
        last_line = f"line {text.rstrip().count(chr(10)) + 1}, the last"
        reason = str(error).replace("end of document", last_line)
        raise StartupError(f"{path} is not valid TOML: {reason}{_lookalike(text, reason)}") from None


def _lookalike(text: str, reason: str) -> str:
    """Text pasted from a page brings spaces and quotes that look like TOML's own."""
    if not (place := re.search(r"at line (\d+), column (\d+)", reason)):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if found.isascii():
        return ""
    return f"; the character there is U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
