"""Reading configuration and secrets from files, however an editor saved them."""

import contextlib
import io
import json
import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from turngate.protocol.errors import StartupError

MAX_FILE_BYTES = 16 * 1024 * 1024


def find_file(name: str) -> Path | None:
    """The file of that name in the working directory. Starting without a misnamed one would drop its keys."""
    if os.path.lexists(name):
        return Path(name)
    # Windows hides extensions, so its users add a second one, or Notepad does.
    near_misses = (name, f"{name}.txt", f"{name}{Path(name).suffix}")
    with contextlib.suppress(OSError):
        for found in os.listdir():
            if found.lower().strip() in near_misses:
                raise StartupError(f"rename {found} to {name}, or move it away")
    return None


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with its line ends as LF.

    Other encodings could only be guessed at, and a wrong guess would silently change a prompt or a key.
    """
    try:
        with path.expanduser().open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except (OSError, RuntimeError) as error:
        raise StartupError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise StartupError(f"{path} is larger than {MAX_FILE_BYTES} bytes")
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in (text := raw.decode(json.detect_encoding(raw))):
            return re.sub(r"\r\n?", "\n", text)
    raise StartupError(f"{path} is not UTF-8 text; save the file as UTF-8")


def read_dotenv(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path)
    # The library would skip a line that it cannot parse, and that line may be the one that sets a key.
    for statement in parse_stream(io.StringIO(text)):
        if statement.error or (statement.key and not re.fullmatch(r"[\w.-]+", statement.key, re.ASCII)):
            source, line = statement.original
            line += source.removesuffix(source.lstrip()).count("\n")
            raise StartupError(f"{path}: line {line} is not NAME=value, or has a quote that is not closed")
    return {name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()}


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise StartupError(f"{path} is nested too deeply") from None
    except ValueError as error:
        last_line = f"line {text.rstrip().count(chr(10)) + 1}, the last"
        reason = str(error).replace("end of document", last_line)
        raise StartupError(f"{path} is not valid TOML: {reason}{_hint(text, reason)}") from None


def _hint(text: str, reason: str) -> str:
    """Names the two usual causes that the eye misses: a Windows path, and a character pasted from a page."""
    if not (place := re.search(r"at line (\d+), column (\d+)", reason)):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    if not (found := line[int(place[2]) - 1 :][:1]).isascii():
        return f"; the character there is U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    return "; text with backslashes goes in 'single quotes'" if "\\" in line else ""
