"""JSON Schemas of both transports, made from the types that the runtime itself reads and writes."""

from typing import Any, Literal, get_args

import msgspec

from turngate.protocol import events
from turngate.protocol.jsonio import JsonObject
from turngate.runtime.transports.jan import rpc_params, stream_records
from turngate.runtime.transports.jan.records import PROTOCOL_VERSION
from turngate.runtime.transports.jan.rpc_methods import METHODS

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


class Request(msgspec.Struct):
    """One line from the client. Without `id` it is a notification, and gets no reply."""

    jsonrpc: Literal["2.0"]
    method: str
    id: Any = msgspec.UNSET
    params: JsonObject | msgspec.UnsetType = msgspec.UNSET


class ErrorBody(msgspec.Struct):
    code: int
    message: str
    data: JsonObject | None


class Response(msgspec.Struct):
    """The reply to a request, with `result` or `error`."""

    jsonrpc: Literal["2.0"]
    id: Any
    result: JsonObject | msgspec.UnsetType = msgspec.UNSET
    error: ErrorBody | msgspec.UnsetType = msgspec.UNSET


class ItemParams(msgspec.Struct, rename="camel"):
    """The parameters of every `item/<tag>` notification."""

    session_id: str
    turn_id: str
    event: events.TurnEvent


def rpc_schema() -> JsonObject:
    sections: dict[str, dict[str, Any]] = {
        "envelope": {"request": Request, "response": Response, "item": ItemParams},
        "requests": {"initialize": rpc_params.Initialize} | {name: m.params for name, m in METHODS.items()},
        "notifications": {
            "initialized": rpc_params.NoParams,
            "turn/completed": rpc_params.TurnCompleted,
            "history/changed": rpc_params.HistoryChanged,
        },
        "events": {f"item/{events.tag_of(kind)}": kind for kind in get_args(events.TurnEvent)},
    }
    found, definitions = msgspec.json.schema_components([t for s in sections.values() for t in s.values()])
    schemas = iter(found)
    return {
        "$schema": _DIALECT,
        "title": "The RPC of Turngate's built-in runtime",
        "protocol_version": PROTOCOL_VERSION,
        "extensions": [*(name for name, method in METHODS.items() if method.extension), "history/changed"],
        **{title: {name: next(schemas) for name in section} for title, section in sections.items()},
        "$defs": definitions,
    }


def stream_schema() -> JsonObject:
    (inputs, outputs), definitions = msgspec.json.schema_components(
        [stream_records.Input, stream_records.RunRecord | events.TurnEvent]
    )
    return {
        "$schema": _DIALECT,
        "title": "The stream-json records of Turngate's built-in runtime",
        "x-protocol-version": PROTOCOL_VERSION,
        "input": inputs,
        "output": outputs,
        "$defs": definitions,
    }
