"""Finds the sessions whose scheduled turn is due, and has them start it at a bounded pace.

The store's index is the only list of what is scheduled, so a waiting turn costs no memory and no timer. Every
node looks, and only the one that holds a session can start its turn.
"""

import asyncio
import contextlib
import logging
import math
import time

from turngate.protocol.errors import TurngateError
from turngate.sessions.registry import Registry
from turngate.store.base import StoreError

logger = logging.getLogger(__name__)

POLL_INTERVAL = 2.0
"""The longest sleep. It bounds how late a turn is after a step of the clock, or a move between nodes."""
MAX_STARTING = 16
"""How many due turns may be in `before_turn` or wait for a process. The rest stay scheduled meanwhile."""
_PAGE = 200


class DueTurns:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._resources = registry.resources
        self._slots = asyncio.Semaphore(MAX_STARTING)
        self._starting: set[str] = set()

    async def run(self) -> None:
        changed = self._resources.schedule_changed
        while not self._resources.draining:
            changed.clear()
            delay = POLL_INTERVAL
            try:
                delay = await self._start_all()
            except StoreError as error:
                logger.debug("scheduled turns wait for the store: %s", error.detail)
            except Exception:
                logger.exception("scheduled turns could not be looked up")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await changed.wait()

    async def _start_all(self) -> float:
        """Go through the sessions that are due, the earliest first. Return how long to sleep afterwards."""
        resources, past = self._resources, (-math.inf, "")
        while found := await resources.store.index.due(time.time() + POLL_INTERVAL, past, _PAGE):
            for due_at, session_id in found:
                if (early := due_at - time.time()) > 0 or resources.draining:
                    return min(early, POLL_INTERVAL)
                if session_id not in self._starting:
                    await self._slots.acquire()
                    self._starting.add(session_id)
                    resources.spawn(self._start(session_id))
                    await asyncio.sleep(1 / resources.limits.scheduled_turns_per_second)
            past = found[-1]
        return POLL_INTERVAL

    async def _start(self, session_id: str) -> None:
        try:
            session = await self._registry.open(session_id)
            if await session.start_due_turn():
                await session.runtime.wait_until_idle()
            if session.state.scheduled:
                self._resources.schedule_changed.set()
        except TurngateError:
            pass  # It was deleted, taken or damaged meanwhile, or the next pass tries again.
        finally:
            self._starting.remove(session_id)
            self._slots.release()
