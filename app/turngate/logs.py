"""Log lines, as JSON or as text. They carry ids, and never conversation text or credentials."""

import json
import logging
import sys
from contextvars import ContextVar

from turngate.protocol.clock import iso

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)

_FACTS = ("session_id", "turn_id", "runtime", "pid", "ms")


def configure(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler.setFormatter(_Text() if as_text else _Json())
    # Libraries stay at WARNING whatever the level: below it they log addresses, headers and frames.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("turngate").setLevel(level.upper())
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)


def _facts(record: logging.LogRecord) -> dict[str, object]:
    found = {"request_id": REQUEST_ID.get()} | {name: getattr(record, name, None) for name in _FACTS}
    return {name: value for name, value in found.items() if value is not None}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage()
        line = {"time": iso(record.created), "level": level, "logger": record.name, "message": message}
        failure = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | _facts(record) | failure, default=str)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in record.getMessage())
        facts = "".join(f" {name}={value}" for name, value in _facts(record).items() if name != "request_id")
        failure = f"\n{self.formatException(record.exc_info)}" if record.exc_info else ""
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():7} {message}{facts}{failure}"
