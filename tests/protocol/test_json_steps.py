"""Work in steps gives what one step would, wherever the cuts fall."""

import asyncio
import json
from itertools import pairwise
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.protocol import json_steps
from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.errors import NotJsonError
from turngate.protocol.frames import decode_event, decode_event_in_steps, encode_event
from turngate.protocol.json_steps import LONG_BYTES, decode_in_steps, encode_in_steps, parse_in_steps
from turngate.protocol.jsonio import STEP_BYTES, encode
from turngate.protocol.log_events import SessionForked, TurnAccepted
from turngate.protocol.utils.give_way import LARGE_BYTES, run_steps

TEXTS = st.text('a"\\\n\x01ué🙂', max_size=60)
VALUES = st.recursive(
    TEXTS | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


def result_of(steps):
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES, st.integers(16, 24), st.booleans())
def test_any_value_comes_through_small_steps_unchanged(value, step, ascii_only):
    written = json.dumps([value], ensure_ascii=ascii_only, indent=1).encode()
    with patch.multiple(json_steps, LONG_BYTES=8, STEP_BYTES=step):
        assert result_of(decode_in_steps(written)) == [value]
        assert b"".join(encode_in_steps(value)) == encode(value)
        assert b"".join(encode_in_steps(value, sort=True)) == msgspec.json.encode(value, order="sorted")


def test_a_long_text_is_never_worked_on_whole():
    text = "wörds\n" * (LONG_BYTES // 5)
    assert max(map(len, encode_in_steps({"content": [{"text": text}]}))) < 2 * STEP_BYTES
    for event in (
        TurnAccepted(turn_id="t", input=[TextPart(text)]),
        SessionForked(source="s", messages=[{"content": text}]),
    ):
        frame = encode_event(event)
        assert list(decode_event_in_steps(frame)).count(STEP_BYTES) >= len(frame) // STEP_BYTES
        assert result_of(decode_event_in_steps(frame)) == decode_event(frame)


@pytest.mark.parametrize("ending", [b"", b'"', b'\\x"}', b'\n"}', b'"}}', b'","n":1e999}'])
def test_a_fault_in_a_long_text_is_refused(ending):
    with pytest.raises(NotJsonError):
        result_of(parse_in_steps(b'{"input":"' + b"a" * LONG_BYTES + ending))


async def test_the_loop_runs_between_the_large_steps_of_different_tasks():
    passes, seen = 0, []

    def steps():
        for _ in range(2):
            yield LARGE_BYTES
            seen.append(passes)

    work = asyncio.gather(*(run_steps(steps()) for _ in range(3)))
    while not work.done():
        await asyncio.sleep(0)
        passes += 1
    assert len(seen) == 6
    assert all(later - earlier >= 3 for earlier, later in pairwise(seen))
