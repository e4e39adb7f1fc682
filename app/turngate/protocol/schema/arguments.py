"""Checks a call's arguments against the subset of JSON Schema that Jan enforces, with Jan's error texts.

A runtime uses this when no gateway checks for it. The gateway's own check is in `json_schema.py`.
References are not followed. Patterns run on Rust's `regex`, as Jan's do, so they take linear time.
A pattern that it cannot compile is ignored.
"""

import operator
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from turngate.protocol.jsonio import JsonObject, encode

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

MAX_DEPTH = 64
MAX_CPU_SECONDS = 0.5
"""A long array against a long `enum` is quadratic, and other sessions wait while it is checked."""
_MAX_QUOTED = 300
_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_NUMBER_BOUNDS = (
    ("minimum", operator.ge, "at least"),
    ("maximum", operator.le, "at most"),
    ("exclusiveMinimum", operator.gt, "greater than"),
    ("exclusiveMaximum", operator.lt, "less than"),
)


def mismatch(value: Any, schema: Any) -> str | None:
    """The first thing wrong with `value`, as `<json pointer>: <reason>`, or None."""
    return next(_problems(value, schema, "", 0, time.thread_time() + MAX_CPU_SECONDS), None)


def _problems(value: Any, schema: Any, pointer: str, depth: int, deadline: float) -> Iterator[str]:
    if schema is False:
        yield f"{pointer or '/'}: no value is allowed here"
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return
    if time.thread_time() > deadline:
        yield "/: too large to check"
    for reason in _reasons(value, schema):
        yield f"{pointer or '/'}: {reason}"
    for key, member, member_schema in _members(value, schema):
        step = key.replace("~", "~0").replace("/", "~1")
        yield from _problems(member, member_schema, f"{pointer}/{step}", depth + 1, deadline)


def _members(value: Any, schema: JsonObject) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(value, dict):
        properties, others = _property_schemas(schema)
        yield from ((key, member, properties.get(key, others)) for key, member in value.items())
    elif isinstance(value, list) and "prefixItems" not in schema:
        yield from ((str(index), member, schema.get("items")) for index, member in enumerate(value))


def _property_schemas(schema: JsonObject) -> tuple[JsonObject, Any]:
    properties = schema.get("properties")
    # `patternProperties` is not enforced, so beside it nothing can be known to be additional.
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    return properties if isinstance(properties, dict) else {}, others


def _reasons(value: Any, schema: JsonObject) -> Iterator[str]:
    declared = schema.get("type")
    types = [declared] if isinstance(declared, str) else _strings(declared)
    if types and not any(_is_a(value, name) for name in types):
        yield f"expected {' or '.join(types)}, got {_TYPE_NAMES[type(value)]}"
    if isinstance(options := schema.get("enum"), list) and not any(_same(value, o) for o in options):
        yield f"must be one of {_quote(options)}"
    if "const" in schema and not _same(value, schema["const"]):
        yield f"must be {_quote(schema['const'])}"
    if isinstance(value, dict):
        yield from _object_reasons(value, schema)
    elif isinstance(value, list):
        yield from _length_reasons(len(value), schema.get("minItems"), schema.get("maxItems"), "items")
    elif isinstance(value, str):
        yield from _length_reasons(len(value), schema.get("minLength"), schema.get("maxLength"), "characters")
        pattern = schema.get("pattern")
        matcher = _matcher(pattern) if isinstance(pattern, str) else None
        if matcher and not matcher.isinstance_python(value):
            yield f"must match the pattern {_quote(pattern)}"
    elif _is_a(value, "number"):
        for keyword, holds, words in _NUMBER_BOUNDS:
            if _is_a(schema.get(keyword), "number") and not holds(value, schema[keyword]):
                yield f"must be {words} {schema[keyword]}"


def _object_reasons(value: JsonObject, schema: JsonObject) -> Iterator[str]:
    for key in _strings(schema.get("required")):
        if key not in value:
            yield f"missing required property '{key}'"
    properties, others = _property_schemas(schema)
    if others is False:
        yield from (f"unexpected property '{key[:_MAX_QUOTED]}'" for key in value if key not in properties)


def _length_reasons(length: int, least: Any, most: Any, unit: str) -> Iterator[str]:
    if _is_a(least, "number") and length < least:
        yield f"must have at least {least} {unit}"
    if _is_a(most, "number") and length > most:
        yield f"must have at most {most} {unit}"


def _is_a(value: Any, name: str) -> bool:
    actual = _TYPE_NAMES[type(value)]
    if actual == "number" and name == "integer":
        return bool(value.is_integer())
    return actual == name or (actual, name) == ("integer", "number")


def _same(a: Any, b: Any) -> bool:
    """JSON's equality, in which `true` is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _quote(value: Any) -> str:
    return encode(value).decode()[:_MAX_QUOTED]


@lru_cache(maxsize=64)
def _matcher(pattern: str) -> "SchemaValidator | None":
    from pydantic_core import SchemaError, SchemaValidator, core_schema  # It would slow every start-up.

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None
