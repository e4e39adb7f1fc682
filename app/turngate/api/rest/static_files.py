"""The files of the console, the browser client and the chat element, as they are served."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from turngate.protocol.ids import digest

_WEB = Path(__file__).parents[2] / "web"
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_IMPORT = re.compile(r'^import \{(?:\s*\w+,)*\s*\w*\s*\} from "(\.[\w./-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export (?:(?=class |const |function |async function )|\{[\w, ]+\};)", re.MULTILINE)
_LINKAGE = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)
_COMMENT_OR_INDENT = re.compile(r"/\*\*.*?\*/|^ *//[^\n]*\n|^ +", re.MULTILINE | re.DOTALL)
_BLANK_LINES = re.compile(r"\n\s*\n")


class WebFile(NamedTuple):
    text: str
    media_type: str
    etag: str


@cache
def web_files() -> dict[str, WebFile]:
    """Every file that may be served, by name. A request's path never reaches the file system."""
    console = (path for path in (_WEB / "console").iterdir() if path.suffix in _MEDIA_TYPES)
    texts = {f"console/{path.name}": path.read_text("utf-8") for path in console}
    texts["client.js"] = join_modules(_WEB / "client" / "client.js")
    texts["chat.js"] = compact(join_modules(_WEB / "client" / "chat.js"))
    return {
        name: WebFile(text, _MEDIA_TYPES[Path(name).suffix], f'"{digest(text)}"')
        for name, text in texts.items()
    }


def join_modules(entry: Path) -> str:
    """One ES module with the exports of `entry`, and before its code that of each module it needs.

    The modules come to share one scope, so they may only import plain lists of names and export
    declarations. A name that two of them declare is a syntax error in the result.
    """
    seen: set[Path] = set()
    parts: list[str] = []

    def add(path: Path) -> None:
        seen.add(path)
        source = path.read_text("utf-8")
        for name in _IMPORT.findall(source):
            if (needed := (path.parent / name).resolve()) not in seen:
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


def compact(source: str) -> str:
    """Without comments and indentation. A test checks that this leaves the program the same."""
    return _BLANK_LINES.sub("\n", _COMMENT_OR_INDENT.sub("", source))
