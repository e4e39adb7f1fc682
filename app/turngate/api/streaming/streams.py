"""Every open WebSocket and event stream, watched for stalls, expiry and revocation by one clock."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.types import Scope

from turngate.access.caller import Caller
from turngate.access.tokens import check_expiry, check_generation
from turngate.api.streaming.unread import Unread, UnreadBytes
from turngate.protocol.errors import TurngateError
from turngate.sessions.log.feed import Closing, FeedClosedError
from turngate.sessions.services import Services
from turngate.settings import Limits
from turngate.store.base import StoreError

CONNECTION = "turngate.connection"
"""The key under which our own server puts the asyncio transport in a request's scope."""
TICK = 0.5
FAREWELL = 1.0
"""How long a stopping gateway waits for clients to take their last frames."""


def connection_patience(limits: Limits) -> float:
    """When a connection is given up. A stalled client has until then to read the close code that says why."""
    return 2 * limits.stall_timeout + 10


class Stream:
    __slots__ = ("_ending", "_pump", "blocked", "caller", "unread")

    def __init__(self, caller: Caller, unread: Unread) -> None:
        self.caller = caller
        self.unread = unread
        self.blocked = 0
        """The pump sets this to 1 before a write and 0 after it; ticks in between count it up."""
        self._pump: asyncio.Task[object] | None = None
        self._ending: FeedClosedError | None = None

    async def run(self, pump: Callable[[], Awaitable[None]]) -> FeedClosedError | None:
        """Write until the source or the gateway ends the stream, and return why."""
        self._pump = asyncio.current_task()
        try:
            if self._ending is None:
                await pump()
        except FeedClosedError as closed:
            self._ending = closed.with_traceback(None)  # which holds the frames that were not sent
        except asyncio.CancelledError:
            if self._ending is None or self._pump is None or self._pump.uncancel():
                raise
        finally:
            self._pump = None
        return self._ending

    @property
    def ended(self) -> bool:
        return self._ending is not None

    def end(self, code: Closing, reason: str) -> None:
        if self._ending is None:
            self._ending = FeedClosedError(code, reason)
            if self._pump:
                self._pump.cancel()


class Streams:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._open: set[Stream] = set()
        self._unread = UnreadBytes(connection_patience(services.limits))
        self._next_expiry = math.inf
        self._unchecked = False
        """A stream has opened whose token may have been revoked since it was authenticated."""

    @contextlib.asynccontextmanager
    async def open(self, caller: Caller, scope: Scope) -> AsyncIterator[Stream]:
        """Raises `quota` past `sockets_per_user`."""
        async with self._services.quotas.socket(caller):
            gauge = self._services.metrics.sockets.labels("sse" if scope["type"] == "http" else "websocket")
            self._open.add(stream := Stream(caller, Unread(self._unread, caller.user, scope.get(CONNECTION))))
            self._unchecked |= caller.generation is not None
            self.expect_expiry(caller)
            gauge.inc()
            try:
                yield stream
            finally:
                gauge.dec()
                self._open.discard(stream)
                self._unread.ended(stream.unread)

    async def watch(self) -> None:
        stall_ticks = self._services.limits.stall_timeout / TICK + 1
        checking: asyncio.Task[None] | None = None
        while True:
            await asyncio.sleep(TICK)
            for stream in [stream for stream in self._open if stream.blocked]:
                if stream.blocked > stall_ticks:
                    stream.end(Closing.TRY_AGAIN, "the client is too slow; reconnect with after")
                else:
                    stream.blocked += 1
            self._unread.sweep()
            if self._next_expiry <= time.time():
                self._end_expired()
            # With a shared store, another node may revoke at any time.
            if (self._unchecked or self._services.store.shared) and (checking is None or checking.done()):
                self._unchecked = False
                checking = self._services.spawn(self.end_revoked())

    def expect_expiry(self, caller: Caller) -> None:
        """Call this when a stream gets a new caller."""
        self._next_expiry = min(self._next_expiry, caller.expires_at or math.inf)

    def _end_expired(self) -> None:
        self._next_expiry = math.inf
        for stream in self._open:
            try:
                check_expiry(stream.caller)
            except TurngateError as error:
                stream.end(Closing.UNAUTHENTICATED, error.detail)
            else:
                self.expect_expiry(stream.caller)

    async def end_revoked(self) -> None:
        minted = [stream for stream in self._open if stream.caller.generation is not None]
        if not minted:
            return
        try:
            generations = await self._services.store.tokens.revocations(
                list({s.caller.user or "" for s in minted})
            )
        except StoreError:
            return
        for stream in minted:
            try:
                check_generation(stream.caller, generations)
            except TurngateError as error:
                stream.end(Closing.UNAUTHENTICATED, error.detail)

    async def end_all(self) -> None:
        """Streams whose source has closed end by themselves; the rest are ended here."""
        for _ in range(2):
            deadline = asyncio.get_running_loop().time() + FAREWELL
            while self._open and asyncio.get_running_loop().time() < deadline:
                await asyncio.sleep(FAREWELL / 50)
            self.end_each(Closing.RESTARTING, "the gateway is restarting")

    def end_each(self, code: Closing, reason: str) -> None:
        for stream in self._open:
            stream.end(code, reason)
