"""Gets the host's log records to the gateway's log, and reports an agent that blocks the event loop."""

import asyncio
import faulthandler
import logging
import signal
import sys
import threading
import time
import traceback

from turngate.protocol.jsonio import encode
from turngate.protocol.utils.log_records import RECORD_MARK, LogRecord

logger = logging.getLogger(__name__)

MAX_RECORD_CHARACTERS = 32_000
_CHECK_INTERVAL = 1.0


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        trace = self.formatException(record.exc_info) if record.exc_info else getattr(record, "stack", None)
        sent = LogRecord(
            record.levelno,
            _clean(record.getMessage()[:MAX_RECORD_CHARACTERS]),
            trace and _clean(trace[-MAX_RECORD_CHARACTERS:]),
            getattr(record, "session_id", None),
        )
        return (RECORD_MARK + encode(sent)).decode()


def _clean(text: str) -> str:
    return text.encode(errors="replace").decode()


def report_to_gateway() -> None:
    """The root logger is left to the agent, whose records reach the gateway as plain output."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    ours = logging.getLogger("turngate")
    ours.addHandler(handler)
    ours.propagate = False
    # These show where the process was if it crashes, or is stopped while no other thread can run.
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGTERM, all_threads=False, chain=True)


def watch_for_blocking(loop: asyncio.AbstractEventLoop, seconds: float) -> None:
    """Log where the calling thread is, each time that it keeps `loop` from running for that long."""
    thread = threading.get_ident()

    def watch() -> None:
        while True:
            try:
                loop.call_soon_threadsafe((ran := threading.Event()).set)
            except RuntimeError:
                return  # The loop has closed.
            if not ran.wait(seconds) and loop.is_running():
                stack = "".join(traceback.format_stack(sys._current_frames()[thread]))
                logger.error(
                    "the agent has blocked its process for %g s, and with it every other turn there; "
                    "await the call, or run it in a thread",
                    seconds,
                    extra={"stack": f"Blocked at (most recent call last):\n{stack.rstrip()}"},
                )
                ran.wait()
            time.sleep(_CHECK_INTERVAL)

    threading.Thread(target=watch, name="watch-for-blocking", daemon=True).start()
