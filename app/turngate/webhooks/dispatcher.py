"""Runs a sender for each receiver, and keeps the queue within its limits."""

import asyncio
import logging
from contextlib import suppress

from turngate.sessions.resources import SharedResources
from turngate.store.base import StoreError
from turngate.store.webhooks import Backlog
from turngate.webhooks.sender import Sender

logger = logging.getLogger(__name__)

MAINTENANCE_INTERVAL = 5.0
MAX_AGE = 7 * 86400.0
"""Seconds after which a webhook is dropped.

Only this clears the queue of a receiver that is no longer configured, as other nodes may still have it.
"""


class Dispatcher:
    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources
        senders = (Sender(resources, *numbered) for numbered in enumerate(resources.settings.webhooks))
        self._senders = {sender.key: sender for sender in senders}

    async def run(self) -> None:
        await self._keep_limits()
        for sender in self._senders.values():
            self._resources.spawn(sender.run())
        while True:
            await asyncio.sleep(MAINTENANCE_INTERVAL)
            await self._keep_limits()

    async def _keep_limits(self) -> None:
        queue, most = self._resources.store.webhooks, self._resources.limits.webhook_queue
        with suppress(StoreError):
            backlogs = await queue.backlogs()
            for key, sender in self._senders.items():
                size, age = backlogs.get(key, Backlog(0, 0))
                sender.metrics.queued.set(min(size, most))
                sender.metrics.oldest.set(age)
            for key, (size, age) in backlogs.items():
                if size > most or age > MAX_AGE:
                    dropped = await queue.drop_beyond(key, most, MAX_AGE)
                    if dropped:
                        self._report_dropped(self._senders.get(key), dropped, is_full=size > most)

    def _report_dropped(self, sender: Sender | None, count: int, *, is_full: bool) -> None:
        why = "webhook_queue is full" if is_full else "they are too old"
        logger.warning("%s: %d are dropped, as %s", sender.name if sender else "former webhooks", count, why)
        if sender:
            sender.metrics.dropped.inc(count)
