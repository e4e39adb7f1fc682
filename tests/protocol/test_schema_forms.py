"""Schemas that are not quite standard are accepted, and enforced as their authors meant them."""

import pytest

from turngate.protocol.schema.json_schema import check, schema_problem

DRAFT = "http://json-schema.org/draft-0{}/schema#".format


def enforced(schema, good, bad):
    return schema_problem(schema), check(schema, good), check(schema, bad) is not None


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^[.-\d]+$", "1-2.", "/"),
        (r"^(?!a)[\w-.]+$", "b-a", "a-b"),
        (r"^[a-c\\d-f]+$", "\\e", "-"),
        (r"^a[^]*[b]$", "a\nb", "a\n"),
        (r"^[^]]+$", "ab", "a]"),
        (r"^a[]?$", "a", "ab"),
        (r"^{{\w{2}}}$", "{{ab}}", "{{a}}"),
        (r"^a{,2}$", "aa", "aaa"),
        (r"^\<a\>[\<]$", "<a><", "a"),
        (r"^\é[\b\0]$", "é\b", "éb"),
        (r"^\ud83d\ude00[\ud83d\ude00-\ud83d\ude02]$", "😀😁", "😀a"),
        (r"^\p{L}[[:digit:]]\Z", "é1", "é1x"),
        (r"^[[:alpha:]-_][[:punct:]]+$", "-[{~", "0!"),
    ],
)
def test_patterns(pattern, good, bad):
    assert enforced({"pattern": pattern}, good, bad) == (None, None, True)
    keyed = {"patternProperties": {pattern: True}, "additionalProperties": False}
    assert enforced({"items": keyed}, [{good: 1}], [{bad: 1}]) == (None, None, True)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {"a": 1}, {"b": 1}),
        ({"$schema": DRAFT(3), "properties": {"a": {"required": True}}}, {"a": 1}, {}),
        ({"required": ["a", "a"], "properties": {"a": []}}, {"a": 1}, {}),
        ({"minimum": 0, "exclusiveMinimum": True, "maximum": 1, "exclusiveMaximum": False}, 1, 0),
        ({"$schema": DRAFT(4), "minimum": 0, "exclusiveMinimum": True, "required": []}, 1, 0),
        ({"type": "object", "properties": [], "required": None, "description": None, "examples": "x"}, {}, 1),
        ({"$id": "My tool", "properties": {"a": {"$id": "#/properties/a", "const": None}}}, {}, {"a": 1}),
        ({"properties": {"title": {"type": "string"}, "pattern": False}}, {"title": "a"}, {"title": 1}),
        ({"enum": [{"title": None}]}, {"title": None}, {}),
    ],
)
def test_other_forms(schema, good, bad):
    assert enforced(schema, good, bad) == (None, None, True)


@pytest.mark.parametrize(
    "schema", [{"maximum": "5"}, {"pattern": "[a"}, {"type": "str"}, {"required": "a"}, {"items": "string"}]
)
def test_a_constraint_with_no_clear_meaning_is_refused(schema):
    assert schema_problem(schema).startswith(f"/{next(iter(schema))}: ")
