import json

from hypothesis import given, settings
from hypothesis import strategies as st

from turngate.protocol.jsonio import STEP_BYTES, scrub
from turngate.rpc.lines import HEAD_BYTES, LineSplitter, Oversized

CAP = 12


def split(chunks, cap=CAP):
    splitter = LineSplitter(cap)
    return [line for chunk in chunks for line in splitter.feed(chunk)] + splitter.finish()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("ab\r é\u2028", max_size=10)), st.lists(st.integers(0, 120)))
def test_lines_do_not_depend_on_where_reads_end(texts, cuts):
    lines = [text.encode() for text in texts]
    data = b"".join(line + b"\n" for line in lines)
    edges = [0, *sorted(cuts), len(data) + 200]
    found = split(data[start:end] for start, end in zip(edges, edges[1:], strict=False))  # noqa: RUF007
    assert [None if isinstance(line, Oversized) else line for line in found] == [
        line if len(line) < CAP else None for line in lines
    ]


def test_the_cap_counts_the_line_feed():
    assert split([b"x" * 11 + b"\n" + b"y" * 12 + b"\nz"]) == [b"x" * 11, Oversized(b"y" * 12), b"z"]


def test_an_endless_line_is_reported_once_with_its_start():
    splitter = LineSplitter(100_000)
    assert splitter.feed(b"start" + b"x" * 60_000) == []
    assert splitter.feed(b"x" * 60_000) == [Oversized(b"start".ljust(HEAD_BYTES, b"x"))]
    assert [splitter.feed(b"x" * 200_000) for _ in range(3)] == [[], [], []]
    assert splitter.feed(b"end\nnext\n") == [b"next"]


def test_broken_text_is_replaced_even_across_reads():
    lines = split([b'"a\xff\\ud8', b'3d"\n"\\ud83d', b'\\ude00"\n'], cap=100)
    assert [json.loads(line) for line in lines] == ["a\ufffd\ufffd", "\U0001f600"]


def test_a_long_line_is_scrubbed_alike_wherever_a_read_ends():
    tricky = b"\\ud83d\\ude00\\ud83d\\\\ud83d\xf0\x9f\x99\x82\xf0\x9f\xc3\xa9\\\\\\udc00"
    line = b"x" * STEP_BYTES + tricky + b"x" * STEP_BYTES
    for cut in range(STEP_BYTES, STEP_BYTES + len(tricky) + 1):
        assert split([line[:cut], line[cut:], b"\nnext"], cap=len(line) + 1) == [scrub(line), b"next"]
    assert split([line[:-1], b"xx"], cap=len(line) + 1) == [Oversized(b"x" * HEAD_BYTES)]
