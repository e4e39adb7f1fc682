"""Log events to and from frames: the JSON-RPC notifications that are stored and sent to clients."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_args

import msgspec

from turngate.protocol import events
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import GATEWAY_EVENTS, Item, LogEvent, PermissionRequested, ToolRequested

ITEM_PREFIX = "item/"
ITEM_TYPES: dict[str, type[events.Event]] = {
    events.tag_of(kind): kind for kind in (*get_args(events.TurnEvent), ToolRequested, PermissionRequested)
}
_PARAMS: dict[str, Any] = {kind.method: kind for kind in GATEWAY_EVENTS} | {
    ITEM_PREFIX + tag: Item[kind]  # type: ignore[valid-type]
    for tag, kind in ITEM_TYPES.items()
    if kind is not events.Subagent  # It may wrap an event of any type, so `_runtime_event` reads it.
}


class _Envelope(msgspec.Struct, gc=False):
    method: str
    params: msgspec.Raw


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def encode_event(event: LogEvent) -> bytes:
    if isinstance(event, Item):
        inner = event.event
        method = ITEM_PREFIX + (inner["type"] if isinstance(inner, dict) else events.tag_of(type(inner)))
    else:
        method = event.method
    return encode({"jsonrpc": "2.0", "method": method, "params": event})


def decode_event(frame: bytes) -> LogEvent:
    """Read a stored frame. Runtimes' events are logged unchecked, so none of them makes this fail."""
    envelope = _decode_envelope(frame)
    method, params = envelope.method, envelope.params
    if method in _PARAMS:
        try:
            return _decoder(method)(params)
        except msgspec.ValidationError:
            if not method.startswith(ITEM_PREFIX):
                raise
    elif not method.startswith(ITEM_PREFIX):
        return msgspec.json.decode(params, type=LogEvent)
    item: Item[Any] = msgspec.json.decode(params, type=Item)
    item.event = _runtime_event(method.removeprefix(ITEM_PREFIX), item.event)
    return item


@cache
def _decoder(method: str) -> Callable[[msgspec.Raw], LogEvent]:
    return msgspec.json.Decoder(_PARAMS[method]).decode


_fields_of = cache(msgspec.structs.fields)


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
