"""The check of a call's arguments."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.protocol.schema.arguments import mismatch

KEYS = st.sampled_from("ab")
SMALL = st.integers(0, 2)
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 1.5, 2, "", "a", "🙂b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
BOUNDS = ["minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum"]
KEYWORDS = st.one_of(
    st.tuples(st.sampled_from([*BOUNDS, "exclusiveMaximum"]), SMALL),
    st.tuples(st.just("type"), TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True)),
    st.tuples(st.just("enum"), st.lists(VALUES, min_size=1, max_size=3)),
    st.tuples(st.just("const"), VALUES),
    st.tuples(st.just("required"), st.lists(KEYS, unique=True)),
    st.tuples(st.just("pattern"), st.sampled_from(["^a", "b$", "^.b$"])),
)
SCHEMAS = st.recursive(
    st.booleans() | st.lists(KEYWORDS, max_size=2).map(dict),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={"items": inner, "additionalProperties": inner, "properties": st.dictionaries(KEYS, inner)},
    ),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(VALUES, min_size=5, max_size=5), SCHEMAS)
def test_the_enforced_keywords_agree_with_the_jsonschema_library(values, schema):
    for value in values:
        assert (mismatch(value, schema) is None) == jsonschema.Draft202012Validator(schema).is_valid(value)


def test_the_place_is_given_as_a_json_pointer():
    schema = {"additionalProperties": {"items": {"type": "integer"}}}
    assert mismatch({"a/b~": [1, True]}, schema) == "/a~1b~0/1: expected integer, got boolean"


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": [], "required": "a", "type": 5, "enum": "x"},
        {"properties": {"a": {"pattern": "(?<=x)y", "minLength": "9"}}},
        {"patternProperties": {"^a": {}}, "additionalProperties": False},
        {"$ref": "#"},
    ],
)
def test_what_is_malformed_or_not_enforced_refuses_nothing(schema):
    assert mismatch({"a": "b"}, schema) is None


def test_a_pattern_that_would_backtrack_for_years_gets_its_answer():
    assert "must match" in mismatch("a" * 200 + "!", {"pattern": "^(a+)+$"})


def test_a_check_that_would_take_hours_is_given_up_as_a_refusal():
    schema = {"items": {"enum": list(range(100_000))}}
    assert mismatch([99_999] * 100_000, schema) == "/: too large to check"
