"""An event loop whose long timers fire together.

Every open socket has a heartbeat timer. Waking the process for each one costs more than its ping.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any

import uvloop

LONG = 10.0
SLACK = 0.25
"""Seconds by which a timer of `LONG` or more may be late."""


class SlackLoop(uvloop.Loop):
    def call_later(  # type: ignore[override]  # as uvloop declares it, which asyncio's stubs reject
        self, delay: float, callback: Callable[..., Any], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        if LONG <= delay < float("inf"):
            delay += -(self.time() + delay) % SLACK
        return super().call_later(delay, callback, *args, context=context)
