"""The paths of all settings, for telling a known key from a mistyped one."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import get_args

from pydantic import BaseModel

from turngate.settings.schema import Settings

KeyPath = tuple[str, ...]
ANY_NAME = "NAME"
"""Stands for the name of a provider, runtime, agent or MCP server."""


def _walk(section: type[BaseModel], prefix: KeyPath) -> Iterator[KeyPath]:
    for key, field in section.model_fields.items():
        path = (*prefix, key)
        yield path
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                if inner is not field.annotation:
                    path = (*path, ANY_NAME)
                    yield path
                yield from _walk(inner, path)


_PATHS = tuple(_walk(Settings, ()))
TABLES = frozenset(path[:-1] for path in _PATHS)
KEYS = tuple(path for path in _PATHS if path not in TABLES)


def pattern_of(path: KeyPath) -> KeyPath:
    """`providers.main.api` as `providers.NAME.api`."""
    return (path[0], ANY_NAME, *path[2:]) if len(path) > 1 and (path[0], ANY_NAME) in TABLES else path


def nearest_key(path: KeyPath) -> KeyPath:
    """The known key most like an unknown one, be it misspelt or in the wrong table."""
    wanted = pattern_of(path)

    def likeness(known: KeyPath) -> float:
        own = SequenceMatcher(None, wanted[-1].lower(), known[-1]).ratio()
        whole = SequenceMatcher(None, "_".join(wanted).lower(), "_".join(known).lower()).ratio()
        same_table = known[:-1] == wanted[:-1]
        return max(own, whole) + (0.1 if same_table else -0.1 if ANY_NAME in known else 0)

    best = max((known for known in _PATHS if known[-1] != ANY_NAME), key=likeness)
    return (*path[:2], *best[2:]) if len(best) > 2 and best[:2] == wanted[:2] else best
