"""The adapters' events as bytes.

Both libraries treat a stream that simply closes as a success, so every failure must send an event.
"""

from typing import Any

from turngate.protocol.jsonio import encode

DONE = b"data: [DONE]\n\n"


def sse_event(kind: str, /, **fields: Any) -> bytes:
    return b"data: %b\n\n" % encode({"type": kind, **fields})


def agui_failure(message: str, code: str) -> bytes:
    return sse_event("RUN_ERROR", message=message, code=code)


def ai_sdk_failure(message: str) -> bytes:
    return sse_event("error", errorText=message) + DONE
