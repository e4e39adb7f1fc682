"""The files of the console, the browser client and the chat element, as they are served."""

import gzip
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from turngate.protocol.ids import digest

_WEB = Path(__file__).parents[2] / "web"
MINIFIED_CHAT = _WEB / "chat.min.js"
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STYLE_IMPORT = re.compile(r'^@import "([\w./-]+\.css)";\n', re.MULTILINE)
_IMPORT = re.compile(r'^import \{(?:\s*\w+,)*\s*\w*\s*\} from "(\.[\w./-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export (?:(?=class |const |(?:async )?function\b)|\{[\w, ]+\};)", re.MULTILINE)
_LINKAGE = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


class WebFile(NamedTuple):
    text: str
    media_type: str
    etag: str
    gzipped: bytes


@cache
def web_files() -> dict[str, WebFile]:
    """Every file that may be served, by name. A request's path never reaches the file system."""
    console = _WEB / "console"
    texts = {
        "client.js": join_modules(_WEB / "client" / "client.js"),
        "chat.js": _chat_script(),
        "console/icon.svg": (console / "icon.svg").read_text("utf-8"),
        "console/index.html": (console / "index.html").read_text("utf-8"),
        "console/main.js": join_modules(console / "main.js", external="../chat.js"),
        "console/main.css": _join_styles(console / "main.css"),
        "console/reference.html": (console / "reference" / "index.html").read_text("utf-8"),
        "console/reference.js": join_modules(console / "reference" / "main.js"),
        "console/reference.css": _join_styles(console / "reference" / "main.css"),
    }
    return {
        name: WebFile(
            text, _MEDIA_TYPES[Path(name).suffix], f'W/"{digest(text)}"', gzip.compress(text.encode(), 6)
        )
        for name, text in texts.items()
    }


def chat_source() -> str:
    return join_modules(_WEB / "client" / "chat.js")


def minified_banner(source: str) -> str:
    return f"// Turngate's chat element. scripts/minify made this from the source {digest(source)}.\n"


def _chat_script() -> str:
    """The minified copy; or in a checkout whose source has changed since that was made, the source."""
    source, minified = chat_source(), MINIFIED_CHAT.read_text("utf-8")
    return minified if minified.startswith(minified_banner(source)) else source


def _join_styles(entry: Path) -> str:
    """The style sheet, with each of its `@import` lines replaced by that file."""
    return _STYLE_IMPORT.sub(lambda found: _join_styles(entry.parent / found[1]), entry.read_text("utf-8"))


def join_modules(entry: Path, external: str | None = None) -> str:
    """One ES module with the exports of `entry`, and before its code that of each module it needs.

    The modules come to share one scope, so they may only import plain lists of names and export
    declarations. A name that two of them declare is a syntax error in the result.
    An import from `external` stays an import.
    """
    seen: set[Path] = set()
    parts: list[str] = []

    def add(path: Path) -> None:
        seen.add(path)
        source = path.read_text("utf-8")
        for found in _IMPORT.finditer(source):
            if found[1] == external:
                parts.append(found[0])
            elif (needed := (path.parent / found[1]).resolve()) not in seen:
                add(needed)
        code = _IMPORT.sub("", source)
        if path != entry:
            code = _EXPORT.sub("", code)
        for line in _LINKAGE.findall(code):
            if path != entry or line.startswith("import") or " from " in line:
                raise ValueError(f"{path.name} cannot be joined into one module: {line}")
        parts.append(code)

    add(entry)
    return "\n".join(parts)
