"""The paths of all settings, for telling a known key from a mistyped one."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import get_args, get_origin

from pydantic import BaseModel

from turngate.settings.schema import Settings

KeyPath = tuple[str, ...]
ANY_NAME = "NAME"
"""Stands for the name of a provider, runtime, agent, MCP server or priced model."""


def _walk(section: type[BaseModel], prefix: KeyPath) -> Iterator[KeyPath]:
    for key, field in section.model_fields.items():
        path = (*prefix, key)
        yield path
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                if inner is not field.annotation and get_origin(field.annotation) is not list:
                    path = (*path, ANY_NAME)
                    yield path
                yield from _walk(inner, path)


_PATHS = tuple(_walk(Settings, ()))
TABLES = frozenset(path[:-1] for path in _PATHS)
KEYS = tuple(path for path in _PATHS if path not in TABLES)


def pattern_of(path: KeyPath) -> KeyPath:
    """`providers.main.api` as `providers.NAME.api`."""
    pattern: KeyPath = ()
    for key in path:
        pattern += (ANY_NAME if (*pattern, ANY_NAME) in TABLES else key,)
    return pattern


def nearest_key(path: KeyPath) -> KeyPath:
    """The known key most like an unknown one, be it misspelt or in the wrong table."""
    wanted = pattern_of(path)

    def likeness(known: KeyPath) -> float:
        own = SequenceMatcher(None, wanted[-1].lower(), known[-1]).ratio()
        whole = SequenceMatcher(None, "_".join(wanted).lower(), "_".join(known).lower()).ratio()
        same_table = known[:-1] == wanted[:-1]
        return max(own, whole) + (0.1 if same_table else -0.1 if ANY_NAME in known else 0)

    best = max((known for known in _PATHS if known[-1] != ANY_NAME), key=likeness)
    # The tables that the two share keep the user's own names, in place of `ANY_NAME`.
    kept = max(size for size in range(len(best)) if best[:size] == wanted[:size])
    return (*path[:kept], *best[kept:])
