import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.protocol.errors import TurngateError
from turngate.protocol.json_steps import parse_in_steps
from turngate.protocol.jsonio import STEP_BYTES, encode, parse, too_deep
from turngate.protocol.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
TRICKY = st.text('[]{}",:\\ u\u2028é', max_size=8)
VALUES = st.recursive(
    TRICKY | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner), max_leaves=12
)


def depth(value):
    members = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, members), default=0) if isinstance(value, dict | list) else 0


@seeded
@given(VALUES)
def test_depth_is_exact_whatever_the_strings_hold(value):
    data = json.dumps([value]).encode()
    assert too_deep(data, depth(value))
    assert not too_deep(data, depth(value) + 1)
    assert parse(data + b" " * MAX_JSON_VALUES) == [value]


@seeded
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "\\ud83d", "a", '"'])).map("".join))
def test_lone_surrogates_are_replaced_and_pairs_kept(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert parse(json.dumps(text).encode()) == expected


@seeded
@given(st.binary() | st.text('[]{}",:\\ud83e19-.').map(str.encode))
def test_any_bytes_give_a_value_that_can_be_sent_on_or_a_named_error(data):
    try:
        value = parse(data)
    except TurngateError as error:
        assert (error.status, error.code) == (400, -32700)
    else:
        assert parse(encode(value)) == value


@pytest.mark.parametrize("padding", [0, MAX_JSON_VALUES])
def test_the_deepest_value(padding):
    deepest = b"[0," * MAX_JSON_DEPTH + b"0" + b"]" * MAX_JSON_DEPTH + b" " * padding
    assert depth(parse(deepest)) == MAX_JSON_DEPTH
    with pytest.raises(TurngateError, match="deeper"):
        parse(b"[%b]" % deepest)


@pytest.mark.parametrize("member", [0, "", "[,:"])
def test_the_most_values(member):
    most = [member] * (MAX_JSON_VALUES - 1)
    assert parse(encode(most)) == most
    with pytest.raises(TurngateError, match="values"):
        parse(encode([*most, member]))


def test_json_inside_a_string_is_one_value():
    text = json.dumps([{"a": "b"}] * MAX_JSON_VALUES)
    assert parse(encode({"content": text})) == {"content": text}


PIECES = [
    b"\\ud83d",
    b"\\ude00",
    b"\\\\",
    b'\\"',
    b"\\u0041",
    b"ud83d",
    b"a",
    b"\xff",
    b"\xf0\x9f",
    "🙂é".encode(),
]


@seeded
@given(st.lists(st.sampled_from(PIECES), min_size=8), st.integers(0, 24))
def test_parsing_in_steps_gives_the_same_wherever_a_step_ends(pieces, before_the_cut):
    data = b'["%b%b",[]]' % (b"," * (STEP_BYTES - 2 - before_the_cut), b"".join(pieces))
    steps = parse_in_steps(data)
    with pytest.raises(StopIteration) as done:
        while True:
            next(steps)
    assert done.value.value == parse(data)
