"""The other live nodes, and the exchanges under way with them. None outlives the lease of its node."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from turngate.protocol.errors import Closing, TurngateError
from turngate.store.base import StoreError
from turngate.store.interfaces import Store

LONGEST_POLL = 1.0


class NotServedError(Exception):
    """A node gave no answer for the caller. With `may_have_run`, it may have acted all the same."""

    def __init__(self, reason: str, *, may_have_run: bool) -> None:
        super().__init__(reason)
        self.reason = reason
        self.may_have_run = may_have_run


@dataclass(slots=True, eq=False)
class PeerExchange:
    """One request or WebSocket to another node, which `abort` ends wherever it waits."""

    url: str
    _timeout: asyncio.Timeout
    error: NotServedError | TurngateError | None = None
    end_stream: Callable[[Closing, str], None] | None = None

    def begin_stream(self, end: Callable[[Closing, str], None]) -> None:
        """From now on the reply is being streamed to a client, so `abort` calls `end` instead of raising."""
        if self.error:
            raise self.error
        self.end_stream = end

    def abort(self, code: Closing, reason: str, *, final: bool = False) -> None:
        """With `final`, the request is not tried again here."""
        if self.end_stream:
            self.end_stream(code, reason)
        elif self.error is None:
            refusal = TurngateError("unavailable", reason, retry_after=1)
            self.error = refusal if final else NotServedError(reason, may_have_run=True)
            self._timeout.reschedule(0)


class Peers:
    def __init__(self, store: Store, lease: float) -> None:
        self.live: list[str] = []
        """Their `node_url`s."""
        self.exchanges: set[PeerExchange] = set()
        self.poll_interval = min(lease / 8, LONGEST_POLL)
        self._store = store

    async def watch(self) -> None:
        while True:
            # An exchange that begins during the query may be with a node that has only just joined.
            earlier = set(self.exchanges)
            with contextlib.suppress(StoreError):  # The store has logged it.
                self.live = await self._store.nodes.peers()
                for exchange in earlier & self.exchanges:
                    if exchange.url not in self.live:
                        exchange.abort(Closing.TRY_AGAIN, "the session's node has lost its lease")
            del earlier  # Otherwise exchanges that have ended would stay in memory during the sleep.
            await asyncio.sleep(self.poll_interval)

    @contextlib.asynccontextmanager
    async def exchange(self, url: str) -> AsyncIterator[PeerExchange]:
        """If the exchange is aborted, the block raises its `error`."""
        exchange = PeerExchange(url, timeout := asyncio.timeout(None))
        try:
            async with timeout:
                self.exchanges.add(exchange)
                try:
                    yield exchange
                finally:
                    self.exchanges.discard(exchange)
        except TimeoutError as error:
            raise exchange.error or error from None
