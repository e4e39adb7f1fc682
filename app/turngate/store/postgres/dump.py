"""Reading the rows of a backup that `pg_dump --format=custom` made.

`pg_restore` turns it into the text format of `COPY`: https://www.postgresql.org/docs/current/sql-copy.html
"""

import re
import shutil
import subprocess
from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.store.postgres.escaping import unescaped
from turngate.store.postgres.migrations import MIGRATIONS
from turngate.store.rows import BOOLEAN_COLUMNS, COPIED_TABLES, refuse_newer_format

_MAGIC = b"PGDMP"
_COPY = re.compile(r"COPY \S+ \((.*)\) FROM stdin;")
_ESCAPES = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("frames", "value"), lambda text: bytes.fromhex(text.removeprefix("\\x"))),
    **dict.fromkeys(BOOLEAN_COLUMNS, lambda text: text == "t"),
    **dict.fromkeys(("updated_at", "due_at", "at", "cost"), float),
    **dict.fromkeys(("version", "session", "first_seq"), int),
}
"""By column. The other whole numbers stay text, which SQLite converts as it stores them."""


def is_dump(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


async def read_dump(path: Path) -> AsyncGenerator[tuple[str, dict[str, Any]]]:
    """Each row with the name of its table."""
    if not shutil.which("pg_restore"):
        raise StartupError("pg_dump made it, so PostgreSQL's pg_restore must be on the PATH")
    for row in _rows(path, "formats"):
        refuse_newer_format("it", row["version"], len(MIGRATIONS))
    for table in COPIED_TABLES:
        for row in _rows(path, table):
            yield table, row


def _rows(path: Path, table: str) -> Iterator[dict[str, Any]]:
    options = ["--data-only", "--schema=turngate", f"--table={table}", "--file=-"]
    command = ["pg_restore", *options, str(path.absolute())]
    with TemporaryFile() as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8") as process:
            columns: list[str] = []
            for line in process.stdout or ():
                if line == "\\.\n" or not line.endswith("\n"):
                    columns = []
                elif columns:
                    yield _row(columns, line[:-1].split("\t"))
                elif start := _COPY.match(line):
                    columns = start[1].replace('"', "").split(", ")
        if process.returncode:
            errors.seek(0)
            raise StartupError(f"the data is damaged ({errors.readline().decode(errors='replace').strip()})")


def _row(columns: list[str], fields: list[str]) -> dict[str, Any]:
    try:
        return {column: _value(column, field) for column, field in zip(columns, fields, strict=True)}
    except ValueError:
        raise StartupError("the data is damaged (a row cannot be read)") from None


def _value(column: str, field: str) -> Any:
    if field == "\\N":
        return None
    text = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), field)
    parse: Callable[[str], Any] = _PARSERS.get(column, unescaped)
    return parse(text)
