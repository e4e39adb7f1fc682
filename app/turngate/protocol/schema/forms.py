"""Rewrites what people and generators write in place of standard JSON Schema, where its meaning is clear."""

from typing import Any

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.schema.patterns import translate_pattern

_ANNOTATIONS = frozenset(
    ("title", "description", "examples", "format", "deprecated", "readOnly", "writeOnly", "$comment")
)
_WITH_SCHEMAS = frozenset(
    (
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
        *("additionalProperties", "unevaluatedProperties"),
        *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    )
)
_WITH_NAMED_SCHEMAS = frozenset(
    ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
)


def standard_form(schema: JsonObject) -> JsonObject:
    """A schema with the same constraints, for checking only: the model sees the original."""
    draft = str(schema.get("$schema"))
    if "//json-schema.org/draft" not in draft or "draft-03" in draft:  # Then the latest draft applies.
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    standard: JsonObject = _rewrite(schema, is_draft4="draft-04" in draft)
    return standard


def _rewrite(given: Any, *, is_draft4: bool) -> Any:
    if isinstance(given, list):
        return [_rewrite(member, is_draft4=is_draft4) for member in given]
    if not isinstance(given, dict):
        return given
    schema = {}
    for key, value in given.items():
        if key in _WITH_SCHEMAS:
            value = _rewrite(value, is_draft4=is_draft4)
        elif key in _WITH_NAMED_SCHEMAS and isinstance(value, dict):
            value = {
                translate_pattern(name) if key == "patternProperties" else name: (
                    {} if member == [] else _rewrite(member, is_draft4=is_draft4)
                )
                for name, member in value.items()
            }
        elif key == "pattern" and isinstance(value, str):
            value = translate_pattern(value)
        if not _constrains_nothing(key, value):
            schema[key] = value
    _gather_required(schema, given.get("properties"))
    if not is_draft4:
        _number_exclusive_bounds(schema)
    return schema


def _constrains_nothing(key: str, value: Any) -> bool:
    """Go writes an unset keyword as null, PHP an empty object as `[]`, and generators a pointer as `$id`."""
    return (
        key in _ANNOTATIONS
        or (value is None and key != "const")
        or (key in _WITH_NAMED_SCHEMAS and value == [])
        or (key == "required" and (isinstance(value, bool) or value == []))
        or (key == "$id" and (str(value).startswith("#/") or " " in str(value)))
    )


def _gather_required(schema: JsonObject, properties: Any) -> None:
    """Draft 3 had `required: true` on the property itself."""
    names = schema.get("required", [])
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return
    members = properties.items() if isinstance(properties, dict) else ()
    marked = [name for name, member in members if isinstance(member, dict) and member.get("required") is True]
    if names or marked:
        schema["required"] = list(dict.fromkeys([*names, *marked]))


def _number_exclusive_bounds(schema: JsonObject) -> None:
    """OpenAPI 3.0, like draft 4, writes `minimum: 0, exclusiveMinimum: true`."""
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
