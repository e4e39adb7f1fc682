"""The adapters' events as bytes.

Both libraries treat a stream that simply closes as a success, so every failure must send an event.
"""

import re
from typing import Any

from turngate.protocol.jsonio import encode

DONE = b"data: [DONE]\n\n"
_ROUTE = re.compile(r"/v1/sessions/[^/]+/(agui|chat)\b")
_NODE_LOST = "the node that holds this session was lost; rejoin the turn"


def sse_event(kind: str, /, **fields: Any) -> bytes:
    return b"data: %b\n\n" % encode({"type": kind, **fields})


def agui_failure(message: str, code: str) -> bytes:
    return sse_event("RUN_ERROR", message=message, code=code)


def ai_sdk_failure(message: str) -> bytes:
    return sse_event("error", errorText=message) + DONE


def node_lost_event(path: str) -> bytes:
    """What a node sends last if a stream that it forwards on this path breaks."""
    if (route := _ROUTE.match(path)) is None:
        return b""
    return agui_failure(_NODE_LOST, "unavailable") if route[1] == "agui" else ai_sdk_failure(_NODE_LOST)
