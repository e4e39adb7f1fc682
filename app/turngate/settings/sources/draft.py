"""Settings that have been gathered but not yet checked, and where each one came from."""

import re
from typing import Any

from turngate.settings.sources.keys import ANY_NAME, TABLES, KeyPath


class Draft:
    def __init__(self, values: dict[str, Any], file: str) -> None:
        self.values = values
        self._sources: dict[KeyPath, str] = {(): file}

    def assign(self, path: KeyPath, value: Any, source: str) -> None:
        """`source` is the variable or flag, which error messages name."""
        path = self._as_declared(path)
        tables = [self.values]
        for key in path[:-1]:
            tables = [inner for table in tables for inner in _as_tables(table.setdefault(key, {}))]
        for table in tables:
            table[path[-1]] = value
            self._sources[path] = source

    def _as_declared(self, path: KeyPath) -> KeyPath:
        """A variable has only capitals and underscores, so `MY_LLM` also means the file's `my-llm`."""
        if len(path) > 1 and (path[0], ANY_NAME) in TABLES:
            names = self.tables(path[0])
            alike = (name for name in names if re.sub(r"[.-]", "_", name.lower()) == path[1])
            return path if path[1] in names else (path[0], next(alike, path[1]), *path[2:])
        return path

    def tables(self, section: str) -> dict[str, dict[str, Any]]:
        """The well-formed tables of `providers`, `runtimes` or `agents`, by name."""
        tables = self.values.get(section)
        return {k: v for k, v in tables.items() if isinstance(v, dict)} if isinstance(tables, dict) else {}

    def source_of(self, path: KeyPath) -> str:
        """Empty if the values under `path` came from more than one place."""
        if any(len(known) > len(path) and known[: len(path)] == path for known in self._sources):
            return ""
        return self._sources[max((known for known in self._sources if path[: len(known)] == known), key=len)]


def _as_tables(value: Any) -> list[dict[str, Any]]:
    """A key is set in each table of an array. A value that is no table is left for validation to report."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
