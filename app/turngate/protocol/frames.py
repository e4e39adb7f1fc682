"""Log events to and from frames: the JSON-RPC notifications that are stored and sent to clients."""

from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import Any, get_args

import msgspec

from turngate.protocol import events
from turngate.protocol.json_steps import Steps, decode_in_steps
from turngate.protocol.jsonio import JsonObject, decode, encode
from turngate.protocol.log_events import (
    GATEWAY_EVENTS,
    Item,
    LogEvent,
    PermissionRequested,
    SessionForked,
    SessionImported,
    ToolRequested,
    TurnAccepted,
    TurnSteered,
)

ITEM_PREFIX = "item/"
ITEM_TYPES: dict[str, type[events.Event]] = {
    events.tag_of(kind): kind for kind in (*get_args(events.TurnEvent), ToolRequested, PermissionRequested)
}
_fields_of = cache(msgspec.structs.fields)


def encode_event(event: LogEvent) -> bytes:
    if isinstance(event, Item):
        inner = event.event
        method = ITEM_PREFIX + (inner["type"] if isinstance(inner, dict) else events.tag_of(inner.__class__))
    else:
        method = event.method
    return encode({"jsonrpc": "2.0", "method": method, "params": event})


def decode_event(frame: bytes) -> LogEvent:
    """Read a stored frame. Runtimes' events are logged unchecked, so none of them makes this fail."""
    try:
        event: LogEvent = _frame_decoder()(frame).params
    except msgspec.ValidationError:
        loose = decode(frame)
        method, params = loose["method"], loose["params"]
        if method.startswith(ITEM_PREFIX):
            inner = _runtime_event(method.removeprefix(ITEM_PREFIX), params["event"])
            return msgspec.convert(params | {"event": inner}, Item)
        if any(method == kind.method for kind in GATEWAY_EVENTS):
            raise
        return msgspec.convert(params, LogEvent)
    return event


def decode_event_in_steps(frame: bytes) -> Steps:
    """As `decode_event`. Only the events that hold users' messages take more than one step."""
    yield len(frame)
    for kind in (TurnAccepted, TurnSteered, SessionForked, SessionImported):
        if frame.startswith(encode({"jsonrpc": "2.0", "method": kind.method})[:-1]):
            return msgspec.convert((yield from decode_in_steps(frame))["params"], kind)
    return decode_event(frame)


@cache
def _frame_decoder() -> Callable[[bytes], Any]:
    """Reads a well-formed frame of any known method in one pass. It is built on first use."""
    inner = reduce(or_, (kind for kind in ITEM_TYPES.values() if kind is not events.Subagent))
    # A subagent's requests are logged in the gateway's form too, which `events.Subagent` does not allow for.
    subagent = msgspec.defstruct("Subagent", [("event", inner)], bases=(events.Subagent,))
    item: Any = Item
    params = {ITEM_PREFIX + tag: item[kind] for tag, kind in (ITEM_TYPES | {"subagent": subagent}).items()}
    frames = (
        msgspec.defstruct("Frame", [("params", kind)], tag_field="method", tag=method)
        for method, kind in (params | {kind.method: kind for kind in GATEWAY_EVENTS}).items()
    )
    return msgspec.json.Decoder(reduce(or_, frames)).decode


def _runtime_event(tag: str, given: Any) -> events.Event | JsonObject:
    """Read an event field by field, so that one that is missing or malformed does not cost the others."""
    fields = given if isinstance(given, dict) else {}
    if (kind := ITEM_TYPES.get(tag)) is None:
        return fields
    return kind(*(_field(field, fields.get(field.encode_name)) for field in _fields_of(kind)))


def _field(field: msgspec.structs.FieldInfo, value: Any) -> Any:
    if field.type == events.TurnEvent:
        return _runtime_event(str(value.get("type")) if isinstance(value, dict) else "", value)
    try:
        return msgspec.convert(value, field.type)
    except msgspec.ValidationError:
        return field.type() if field.type in (str, int, bool) else None
