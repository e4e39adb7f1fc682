"""Sends one receiver its webhooks, signed as https://www.standardwebhooks.com describes.

Each receiver has its own connections and slots, so none can hold up another. Every node sends, and a claim in
the store gives each webhook to one of them. If that node dies, the claim runs out and another sends it again.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp
import standardwebhooks

from turngate.protocol.errors import StartupError
from turngate.protocol.utils.backoff import backoff
from turngate.protocol.utils.proxies import ProxyError, proxy_for
from turngate.sessions.resources import SharedResources
from turngate.sessions.webhooks import receiver_key
from turngate.settings.tables.webhooks import Webhook
from turngate.store.base import StoreError
from turngate.store.webhooks import Claimed
from turngate.version import __version__

logger = logging.getLogger(__name__)

MAX_IN_FLIGHT = 16
POLL_INTERVAL = 2.0
"""How often the store is asked for webhooks that another node has left."""
FIRST_RETRY, LONGEST_RETRY = 1.0, 3600.0
FAILURE_PAUSE = 1.0
"""A failure keeps its slot for this long, which limits the attempts per second on a dead receiver."""
_GONE = 410


class _Failure(NamedTuple):
    reason: str
    retry_after: float = 0
    final: bool = False


class Sender:
    def __init__(self, resources: SharedResources, position: int, receiver: Webhook) -> None:
        self.key = receiver_key(receiver)
        self.name = f"webhooks[{position}]"
        self.metrics = resources.metrics.webhook_receiver(str(position))
        self._url = receiver.url.get_secret_value()
        self._signer = standardwebhooks.Webhook(receiver.secret.get_secret_value())
        self._queue = resources.store.webhooks
        self._limits = resources.limits
        self._wake = resources.webhooks.queued[self.key]
        self._in_flight = 0
        self._last_failure: str | None = None
        try:
            self._proxy = proxy_for(self._url)
        except ProxyError as error:
            raise StartupError(f"{self.name}: {error}") from None

    async def run(self) -> None:
        async with (
            aiohttp.ClientSession(
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"turngate/{__version__}", "Content-Type": "application/json"},
                timeout=aiohttp.ClientTimeout(total=self._limits.webhook_timeout),
            ) as self._http,
            asyncio.TaskGroup() as self._tasks,
        ):
            while True:
                self._wake.clear()
                delay = POLL_INTERVAL
                with suppress(StoreError):
                    delay = await self._start_due()
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await self._wake.wait()

    async def _start_due(self) -> float:
        """Return how long to sleep, unless a webhook is queued or a slot comes free."""
        free = MAX_IN_FLIGHT - self._in_flight
        due_in = await self._queue.seconds_until_due(self.key) if free else None
        if due_in is None or due_in > 0:
            return min(due_in or POLL_INTERVAL, POLL_INTERVAL)
        claimed = await self._queue.claim(self.key, free, self._limits.webhook_timeout + self._limits.lease)
        self._in_flight += len(claimed)
        for webhook in claimed:
            self._tasks.create_task(self._send(webhook))
        return 0 if claimed else POLL_INTERVAL

    async def _send(self, webhook: Claimed) -> None:
        failure = await self._post(webhook)
        self._report(failure)
        with suppress(StoreError):  # Then the claim runs out, and it is sent again.
            if failure is None:
                await self._queue.remove(webhook)
            elif failure.final or webhook.attempt >= self._limits.webhook_attempts:
                await self._queue.remove(webhook)
                self.metrics.dropped.inc()
                logger.warning("%s: %s is dropped after attempt %d", self.name, webhook.id, webhook.attempt)
            else:
                delay = backoff(webhook.attempt, first=FIRST_RETRY, longest=LONGEST_RETRY)
                await self._queue.postpone(webhook, max(delay, min(failure.retry_after, LONGEST_RETRY)))
        if failure:
            await asyncio.sleep(FAILURE_PAUSE)
        self._in_flight -= 1
        self._wake.set()

    async def _post(self, webhook: Claimed) -> _Failure | None:
        now = datetime.now(UTC)
        headers = {
            "webhook-id": webhook.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(webhook.id, now, webhook.body),
        }
        try:
            async with self._http.post(
                self._url,
                data=webhook.body.encode(),
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as reply:
                status, wait = reply.status, reply.headers.get("Retry-After", "")
        except TimeoutError:
            return _Failure(f"no answer within webhook_timeout ({self._limits.webhook_timeout:g} s)")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return _Failure(type(error).__name__)  # Its text may quote the address.
        if 200 <= status < 300:
            return None
        return _Failure(f"HTTP {status}", float(wait) if wait.isdecimal() else 0, final=status == _GONE)

    def _report(self, failure: _Failure | None) -> None:
        """Only a change is logged, as a receiver that is down fails for every webhook."""
        (self.metrics.failed if failure else self.metrics.delivered).inc()
        reason = failure.reason if failure else None
        if reason == self._last_failure:
            return
        self._last_failure = reason
        if reason:
            logger.warning("%s is failing: %s", self.name, reason)
        else:
            logger.info("%s takes webhooks again", self.name)
