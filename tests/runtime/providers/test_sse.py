"""Splitting server-sent events."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.sse import EventSplitter

DATA_LINE = st.text("a:é🙂\u2028\u0085\x0c", max_size=5).map(lambda middle: f"[{middle}]".encode())


@settings(derandomize=True, deadline=None, database=None)
@given(
    events=st.lists(st.lists(DATA_LINE, min_size=1, max_size=3), max_size=4),
    end=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    size=st.integers(1, 40),
    closed=st.booleans(),
)
def test_events_are_the_same_however_lines_end_and_reads_fall(events, end, size, closed):
    blocks = [end.join([b": comment", b"event: x", *(b"data:" + line for line in lines)]) for lines in events]
    stream = (end * 2).join(blocks) + (end * 2 if closed else b"")
    splitter = EventSplitter()
    found = [
        data for start in range(0, len(stream), size) for data in splitter.feed(stream[start : start + size])
    ]
    assert found + splitter.finish() == [b"\n".join(lines) for lines in events]


@pytest.mark.parametrize("chunk", [b"x" * 2**20, b"data: " + b"x" * 2**20 + b"\n"], ids=["line", "event"])
def test_what_never_ends_is_refused_at_the_cap(chunk):
    splitter = EventSplitter()
    with pytest.raises(ProviderError, match="longer than"):
        for _ in range(MAX_MESSAGE_BYTES // 2**20 + 1):
            splitter.feed(chunk)
