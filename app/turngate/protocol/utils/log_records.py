"""How the host of a Python agent passes a log record to the gateway: on a line of its standard error."""

import msgspec

RECORD_MARK = b"\x1e"
"""Comes before the record's JSON. All other text on standard error is the agent's own output."""


class LogRecord(msgspec.Struct):
    level: int
    message: str
    traceback: str | None = None
    session_id: str | None = None
