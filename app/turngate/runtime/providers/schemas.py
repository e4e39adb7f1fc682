"""JSON Schemas in the forms that providers take. Calls and answers are checked against the originals."""

import re
from collections.abc import Callable
from typing import Any

from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.models.profiles import ModelProfile

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_COMBINATORS, "enum", "const", "not", "$ref")
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = (*_COMBINATORS, "items", "prefixItems", "additionalProperties", "not", "if", "then", "else")
_PLAIN_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_MAX_BRANCHES = 256
_STRICT_KEYWORDS = frozenset(
    ("type", "properties", "required", "additionalProperties", "items", "enum", "const", "anyOf")
) | {"$ref", "$defs", "description", "title"}
"""What both OpenAI and Anthropic can enforce."""


def tool_function(function: JsonObject, profile: ModelProfile) -> JsonObject:
    """A tool's parameters must be a plain object. What that cannot say is moved into the description."""
    schema = _mapped(function["parameters"], _with_items)
    schema.pop("$schema", None)
    properties = _root_properties(schema)
    rules = {key: schema.pop(key) for key in _NOT_AT_THE_ROOT if key in schema}
    required = schema.get("required")
    required = [name for name in required if isinstance(name, str)] if isinstance(required, list) else []
    properties |= {name: {} for name in required if name not in properties}
    if profile.plain_property_names and (odd := [n for n in properties if not _PLAIN_PROPERTY.fullmatch(n)]):
        rules |= {"properties": {name: properties.pop(name) for name in odd}, "required": required}
    if rules:
        schema.pop("additionalProperties", None)
    if "required" in schema:
        schema["required"] = [name for name in required if name in properties]
    result = {**function, "parameters": {**schema, "type": "object", "properties": properties}}
    if rules:
        note = f"The arguments must also follow this JSON Schema: {encode(rules).decode()}"
        result["description"] = f"{function.get('description') or ''}\n\n{note}".lstrip()
    return result


def strict_schema(schema: JsonObject) -> JsonObject | None:
    """The schema with its objects closed, or None if it says anything that a strict mode cannot."""
    fits = "anyOf" not in schema

    def close(node: JsonObject) -> JsonObject:
        nonlocal fits
        node.pop("$schema", None)
        kinds = node.get("type", [])
        kinds = kinds if isinstance(kinds, list) else [kinds]
        fits &= node.keys() <= _STRICT_KEYWORDS and bool(kinds or "anyOf" in node or node.keys() == {"$ref"})
        if "array" in kinds:
            fits &= isinstance(node.get("items"), dict)
        if "object" in kinds:
            names = set(node.get("properties") or ())
            is_closed = node.setdefault("additionalProperties", False) is False
            fits &= is_closed and bool(names) and names == set(node.get("required") or ())
        return node

    closed = _mapped(schema, close)
    return closed if fits else None


def _mapped(node: Any, change: Callable[[JsonObject], JsonObject]) -> Any:
    """A copy in which `change` was applied to a copy of each schema."""
    if isinstance(node, list):
        return [_mapped(each, change) for each in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            copy[key] = {name: _mapped(each, change) for name, each in value.items()}
        elif key in _SCHEMAS:
            copy[key] = _mapped(value, change)
    return change(copy)


def _with_items(node: JsonObject) -> JsonObject:
    """OpenAI and Gemini refuse an array without `items`, and the old way to write a tuple."""
    kinds = node.get("type")
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
        node.setdefault("items", {})
    return node


def _root_properties(root: JsonObject) -> JsonObject:
    """The root's own properties, and those of the branches and definitions that it is made of."""
    found: dict[str, list[Any]] = {}
    nodes = [root]
    for node in nodes:
        own = node.get("properties")
        for name, schema in own.items() if isinstance(own, dict) else ():
            if schema not in found.setdefault(name, []):
                found[name].append(schema)
        branches = [each for key in _COMBINATORS if isinstance(node.get(key), list) for each in node[key]]
        group, _, name = str(node.get("$ref")).removeprefix("#/").partition("/")
        if isinstance(root.get(group), dict):
            branches.append(root[group].get(name))
        nodes += [each for each in branches if isinstance(each, dict)][: _MAX_BRANCHES - len(nodes)]
    return {name: forms[0] if len(forms) == 1 else {"anyOf": forms} for name, forms in found.items()}
