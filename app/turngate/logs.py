"""Log lines, as JSON or as text. They carry ids, and never conversation text or credentials."""

import asyncio
import json
import logging
import sys
import traceback
import weakref
from collections.abc import Callable
from contextvars import ContextVar

from turngate.protocol.utils.clock import iso

_REQUEST: ContextVar[tuple[str, Callable[[], object]]] = ContextVar("request")

_FACTS = ("session_id", "turn_id", "runtime", "pid", "ms")
_PLAIN_ERRORS = (AttributeError, ImportError, IndexError, NameError, OSError, RuntimeError, TypeError)
"""Their messages speak of code and of the system. Any other's may quote the data that it was raised over."""


def configure(level: str, style: str) -> None:
    logging.raiseExceptions = (
        False  # A line that a full disk refuses is dropped, and not printed with its values.
    )
    handler = logging.StreamHandler()
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler.setFormatter(_Text() if as_text else _Json())
    # Libraries stay at WARNING whatever the level: below it they log addresses, headers and frames.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("turngate").setLevel(level.upper())
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)


def begin_request(request_id: str) -> None:
    _REQUEST.set((request_id, weakref.ref(asyncio.current_task())))


def current_request() -> str | None:
    """Only in the request's own task: what it starts, such as a runtime's reader, goes on to serve others."""
    request_id, task = _REQUEST.get((None, None))
    try:
        return request_id if task and task() is asyncio.current_task() is not None else None
    except RuntimeError:  # in a thread
        return None


def _facts(record: logging.LogRecord) -> dict[str, object]:
    found = {"request_id": current_request()} | {name: getattr(record, name, None) for name in _FACTS}
    return {name: value for name, value in found.items() if value is not None}


def _message(record: logging.LogRecord) -> str:
    """asyncio goes on to show the task, and with it the exception and the arguments."""
    message = record.getMessage()
    return message.partition("\n")[0].partition("(")[0] if record.name == "asyncio" else message


def _traceback(record: logging.LogRecord) -> str:
    if not record.exc_info:
        return record.exc_text or ""  # The text comes from a runtime's process.
    error = record.exc_info[1]
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = inner or error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\nwhich led to:\n".join(
        f"Traceback (most recent call last):\n{''.join(traceback.format_tb(error.__traceback__))}"
        + type(error).__qualname__
        + (f": {error}" if isinstance(error, _PLAIN_ERRORS) else "")
        for error in reversed(chain)
    )


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), _message(record)
        line = {"time": iso(record.created), "level": level, "logger": record.name, "message": message}
        failure = {"traceback": text} if (text := _traceback(record)) else {}
        return json.dumps(line | _facts(record) | failure, default=str)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in _message(record))
        facts = "".join(f" {name}={value}" for name, value in _facts(record).items() if name != "request_id")
        failure = f"\n{text}" if (text := _traceback(record)) else ""
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():7} {message}{facts}{failure}"
