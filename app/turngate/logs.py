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

_FIELDS = ("session_id", "turn_id", "runtime", "pid", "ms")
_PLAIN_ERRORS = (AttributeError, ImportError, IndexError, NameError, OSError, RuntimeError, TypeError)
"""Only these exceptions' messages are logged. The message of any other may quote a user's data."""


def configure(level: str, style: str) -> None:
    # A line that a full disk refuses is dropped, and not printed with its values.
    logging.raiseExceptions = False
    handler = logging.StreamHandler()
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler.setFormatter(_TextFormatter() if as_text else _JsonFormatter())
    # Libraries stay at WARNING whatever the level: below it they log addresses, headers and frames.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("turngate").setLevel(level.upper())
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)


def begin_request(request_id: str) -> None:
    _REQUEST.set((request_id, weakref.ref(asyncio.current_task())))


def current_request() -> str | None:
    """The request's id. Tasks that it starts get None, since some of them go on to serve other requests."""
    request_id, task = _REQUEST.get((None, None))
    try:
        return request_id if task and task() is asyncio.current_task() is not None else None
    except RuntimeError:  # in a thread
        return None


def _fields(record: logging.LogRecord) -> dict[str, object]:
    found = {"request_id": current_request()} | {name: getattr(record, name, None) for name in _FIELDS}
    return {name: value for name, value in found.items() if value is not None}


def _message(record: logging.LogRecord) -> str:
    """asyncio's messages are cut short, because they go on to show a task's exception and arguments."""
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


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), _message(record)
        line = {"time": iso(record.created), "level": level, "logger": record.name, "message": message}
        failure = {"traceback": text} if (text := _traceback(record)) else {}
        return json.dumps(line | _fields(record) | failure, default=str)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in _message(record))
        fields = "".join(f" {key}={value}" for key, value in _fields(record).items() if key != "request_id")
        failure = f"\n{text}" if (text := _traceback(record)) else ""
        time = self.formatTime(record, "%H:%M:%S")
        return f"{time} {record.levelname.lower():7} {message}{fields}{failure}"
