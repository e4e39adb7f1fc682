"""JSON-RPC 2.0 as a WebSocket carries it. No I/O."""

import math
from typing import Any

from turngate.protocol import views
from turngate.protocol.errors import INVALID_REQUEST, TurngateError
from turngate.protocol.jsonio import JsonObject, encode

_MAX_ID_LENGTH = 1024


def request_id(frame: Any) -> Any:
    """The id to answer with: null where there is none that could be echoed."""
    found = frame.get("id") if isinstance(frame, dict) else None
    usable = type(found) in (int, float) or (isinstance(found, str) and len(found) <= _MAX_ID_LENGTH)
    return found if usable else None


def is_notification(frame: Any) -> bool:
    """A well-formed request with no id, which JSON-RPC leaves unanswered."""
    return _is_request(frame) and "id" not in frame


def unpack(frame: Any, session_id: str) -> tuple[str, JsonObject]:
    """A request's method and params, less the optional `sessionId`."""
    if not _is_request(frame):
        raise bad_frame('a message must be one object, with "jsonrpc": "2.0" and a method')
    if frame.get("id") is not request_id(frame):
        raise bad_frame("id: must be a short string, a number or null")
    params = {} if frame.get("params") is None else frame["params"]
    if not isinstance(params, dict):
        raise TurngateError("invalid_request", "params: must be an object")
    if params.pop("sessionId", None) not in (None, session_id):
        raise TurngateError("invalid_request", "sessionId: not this socket's session")
    return frame["method"], params


def bad_frame(detail: str, code: int = INVALID_REQUEST) -> TurngateError:
    error = TurngateError("invalid_request", detail)
    error.code = code
    return error


def attached(session: views.Session) -> bytes:
    params = {"sessionId": session.id, "session": session}
    return encode({"jsonrpc": "2.0", "method": "session/attached", "params": params})


def answer(answered_id: Any, outcome: views.View | JsonObject | TurngateError) -> bytes:
    if not isinstance(outcome, TurngateError):
        return encode({"jsonrpc": "2.0", "id": answered_id, "result": outcome})
    data: JsonObject = {"kind": outcome.kind, "retryable": outcome.retryable}
    if outcome.retry_after is not None:
        data["retryAfter"] = math.ceil(outcome.retry_after)
    error = {"code": outcome.code, "message": outcome.detail, "data": data}
    return encode({"jsonrpc": "2.0", "id": answered_id, "error": error})


def _is_request(frame: Any) -> bool:
    return isinstance(frame, dict) and frame.get("jsonrpc") == "2.0" and isinstance(frame.get("method"), str)
