import json
from pathlib import Path

import msgspec
import pytest

from turngate.protocol import events
from turngate.protocol.frames import decode_event, encode_event
from turngate.protocol.jsonio import encode
from turngate.protocol.log_events import Item, LogEvent, PermissionRequested

ROOT = Path(__file__).parents[2]


def frames_in(value):
    if isinstance(value, dict) and "jsonrpc" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from frames_in(inner)


@pytest.mark.parametrize("fixture", ["format-1", "postgres-format-1"])
def test_released_logs_decode_whole_and_the_gateways_events_encode_as_they_were(fixture):
    shown = json.loads((ROOT / "tests/store/released" / fixture / "shown.json").read_text())
    frames = list(frames_in(shown))
    assert {"turn/completed", "request/resolved", "item/token"} <= {frame["method"] for frame in frames}
    for frame in frames:
        event = decode_event(encode(frame))
        again = json.loads(encode_event(event))
        assert (again["method"], event.seq) == (frame["method"], frame["params"]["seq"])
        if usage := frame["params"].get("usage"):
            usage |= {"reasoningTokens": 0, "cacheWriteTokens": 0}
        assert isinstance(event.event, events.Event) if isinstance(event, Item) else again == frame


PROMPT = {"type": "permission_request", "request_id": "r", "call_id": "c", "tool_name": "ls", "path": "/"}


@pytest.mark.parametrize(
    ("tag", "given", "expected"),
    [
        ("token", {"text": "a", "new": 1}, events.Token("a")),
        ("token", {"type": "token", "text": 5}, events.Token("")),
        ("token", "no object", events.Token("")),
        ("step", {"type": "step", "index": 2}, events.Step(2, 0)),
        ("tool_result", {"id": "c", "content": "ok", "is_error": None}, events.ToolResult("c", "ok", False)),
        ("tool_details", {"id": "c", "details": 7}, events.ToolDetails("c", None)),
        ("todo_list", {"type": "todo_list", "open": 2}, {"type": "todo_list", "open": 2}),
        ("subagent", {"run_id": "s", "event": {"type": "new"}}, events.Subagent("s", "", {"type": "new"})),
        ("subagent", {"run_id": "s", "name": "n", "event": []}, events.Subagent("s", "n", {})),
        (
            "subagent",
            {"run_id": "s", "name": "n", "event": PROMPT},
            events.Subagent("s", "n", PermissionRequested("r", "c", "ls", None)),
        ),
    ],
)
def test_an_unknown_or_malformed_runtime_event_gives_what_can_be_read_of_it(tag, given, expected):
    frame = encode({"method": f"item/{tag}", "params": {"turnId": "t", "seq": 3, "event": given}})
    item = decode_event(frame)
    assert (item.turn_id, item.seq, repr(item.event)) == ("t", 3, repr(expected))


def test_a_malformed_event_of_the_gateways_own_is_not_passed_over():
    with pytest.raises(msgspec.ValidationError, match="input"):
        decode_event(b'{"method": "turn/accepted", "params": {"seq": 1, "turnId": "t"}}')


def test_an_unknown_method_gives_only_its_place_in_the_log():
    assert decode_event(b'{"method": "turn/new", "params": {"seq": 3, "more": 1}}') == LogEvent(seq=3)
