"""What must hold for any bytes that reach our parsers. Each target raises if it does not.

`python -m benchmarks.fuzz` gives them bytes from atheris, and `test_targets.py` seeded ones.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tests.fuzz.provider_events import EVENTS, KEYS, VALUES
from turngate.protocol import events
from turngate.protocol.conversation.chat_form import standard_fields
from turngate.protocol.jsonio import encode, parse
from turngate.rpc.lines import LineSplitter, Oversized
from turngate.runtime.providers.base import api_module
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.response import ResponseBuilder
from turngate.runtime.providers.sse import EventSplitter

WORDS = (
    *(b"\n", b"\r", b"\r\n", b"\n\n", b"data:", b"event: ", b":", b" ", b'"', b"\\", b"\\\\"),
    *(b"\\ud83d", b"\\ude00", b"\xef\xbb\xbf", "é🙂\u2028".encode(), b"\xff", b"\xf0\x9f"),
)
"""Pieces that mean something in a line or an event stream."""
LINE_CAP = 48
LARGEST_COUNT = 2**53
"""A page cannot hold a larger one exactly, and a few of them would overflow the store's sums."""


def line_framing(data: bytes) -> None:
    """The first byte is the size of the reads."""
    stream, splitter = data[1:], LineSplitter(LINE_CAP)
    found = [line for read in _reads(data) for line in splitter.feed(read)] + splitter.finish()
    sent = stream.removesuffix(b"\n").split(b"\n") if stream else []
    for line, original in zip(found, sent, strict=True):
        assert isinstance(line, Oversized) == (len(original) >= LINE_CAP)
        if isinstance(line, Oversized):
            line.head.decode()
            continue
        line.decode()
        assert [line] == LineSplitter().feed(original + b"\n")
        try:
            value = json.loads(original.decode(errors="replace"))
        except ValueError:
            continue
        if isinstance(value, str):
            assert parse(line) == re.sub("[\ud800-\udfff]", "\ufffd", value)


def sse(data: bytes) -> None:
    """The first byte is the size of the reads. The events are those of a reader that has the whole stream."""
    splitter = EventSplitter()
    found = [event for read in _reads(data) for event in splitter.feed(read)] + splitter.finish()
    expected = []
    for block in (b"\n" + re.sub(b"\r\n?", b"\n", data[1:])).split(b"\n\n"):
        lines = (line.removeprefix(b"\xef\xbb\xbf") for line in block.split(b"\n"))
        expected.append(b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip())
    assert found == [event for event in expected if event]


def provider_stream(api: str, data: bytes) -> None:
    read_events(api, list(_events(api, data)))


def read_events(api: str, stream: list[bytes]) -> ResponseBuilder:
    """A stream gives an answer that can be reported and stored, or a `ProviderError`."""
    emitted: list[events.Event] = []
    response = ResponseBuilder(emitted.append)
    response.tool_names = {"host__paint", "host__paint_all"}
    reader = api_module(api).Reader(response)
    try:
        any(map(reader.feed, stream))
        reader.close()
    except ProviderError as error:
        error.message.encode()
    message = response.message()
    parse(encode([emitted, message, standard_fields(message), response.usage, response.finish_detail]))
    assert message.content == "".join(event.text for event in emitted if type(event) is events.Token)
    assert len({call.id for call in response.calls}) == len(response.calls)
    counts = parse(encode(response.usage)) or {}
    assert all(0 <= count <= LARGEST_COUNT for count in counts.values() if isinstance(count, int))
    return response


def _reads(data: bytes) -> Iterator[bytes]:
    size = data[0] + 1 if data else 1
    return (data[start : start + size] for start in range(1, len(data), size))


def _events(api: str, data: bytes) -> Iterator[bytes]:
    """The bytes choose real events and ways to spoil them, since few random bytes would be JSON."""
    rest = iter(data)

    def pick(options: Any) -> Any:
        return options[next(rest, 0) % len(options)]

    for first in rest:
        event = json.loads(EVENTS[api][first % len(EVENTS[api])])
        for _ in range(pick((0, 0, 1, 1, 2, 3))):
            parent, key = pick(list(_places(event)))
            if isinstance(parent, dict) and pick((False, False, True)):
                key = pick(KEYS)
            parent[key] = f"@{VALUES.index(pick(VALUES))}@"
        text = re.sub(rb'"@(\d+)@"', lambda found: VALUES[int(found[1])], encode(event))
        if pick(range(8)) == 7:
            start = (next(rest, 0) * 256 + next(rest, 0)) % len(text)
            inserted = bytes(next(rest, 0) for _ in range(pick(range(8))))
            text = text[:start] + inserted + text[start + pick((0, 1, 4, len(text))) :]
        yield text


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


TARGETS: dict[str, Callable[[bytes], None]] = {
    "lines": line_framing,
    "sse": sse,
    **{api: partial(provider_stream, api) for api in EVENTS},
}
