"""Events as bytes. Both libraries take a stream that just ends for success, so every failure has one."""

import re
from typing import Any

from turngate.protocol.jsonio import encode

DONE = b"data: [DONE]\n\n"
_ROUTE = re.compile(r"/v1/sessions/[^/]+/(agui|chat)\b")
_NODE_LOST = "the node that holds this session was lost; rejoin the turn"


def event(kind: str, /, **fields: Any) -> bytes:
    return b"data: %b\n\n" % encode({"type": kind, **fields})


def agui_failure(message: str, code: str) -> bytes:
    return event("RUN_ERROR", message=message, code=code)


def ai_sdk_failure(message: str) -> bytes:
    return event("error", errorText=message) + DONE


def if_cut(path: str) -> bytes:
    """What a node that relays this route's stream must end it with, if the stream breaks."""
    if (route := _ROUTE.match(path)) is None:
        return b""
    return agui_failure(_NODE_LOST, "unavailable") if route[1] == "agui" else ai_sdk_failure(_NODE_LOST)
