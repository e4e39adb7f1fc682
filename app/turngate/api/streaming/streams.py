"""Every open WebSocket and event stream, watched for stalls, expiry and revocation by one timer."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator

from starlette.types import Scope, Send

from turngate.access.caller import Caller
from turngate.access.fair_share import FairShare
from turngate.access.tokens import check_expiry, check_not_revoked
from turngate.api.streaming.connection import connection_of, connection_timeout
from turngate.api.streaming.stream import Stream
from turngate.api.streaming.unread import Unread, UnreadBytes
from turngate.protocol.errors import Closing, TurngateError
from turngate.sessions.resources import SharedResources
from turngate.store.base import StoreError

TICK = 0.5
LAST_FRAMES_TIMEOUT = 1.0
"""How long a stopping gateway waits for clients to take their last frames."""


class Streams:
    def __init__(self, resources: SharedResources, share: FairShare) -> None:
        self._share = share
        self._resources = resources
        self._open: set[Stream] = set()
        self._unread = UnreadBytes(connection_timeout(resources.limits))
        self._next_expiry = math.inf
        self._check_revocations = False

    @contextlib.asynccontextmanager
    async def open(
        self, caller: Caller, scope: Scope, send: Send, *, forwarded: bool = False
    ) -> AsyncIterator[Stream]:
        """Raises `quota` past `sockets_per_user`.

        For a `forwarded` stream, the node that serves it applies that quota and watches the token.
        """
        metrics, connection = self._resources.metrics, connection_of(scope)
        transport = "sse" if scope["type"] == "http" else "websocket"
        gauge = metrics.forwarded_streams if forwarded else metrics.sockets.labels(transport)
        async with contextlib.nullcontext() if forwarded else self._resources.quotas.socket(caller):
            unread = Unread(self._unread, caller.user, connection.transport if connection else None)
            stream = Stream(Caller(caller.user), unread, send, self._share)
            if not forwarded:
                self.set_caller(stream, caller)
            self._open.add(stream)
            gauge.inc()
            try:
                yield stream
            finally:
                gauge.dec()
                self._open.discard(stream)
                self._unread.ended(unread)

    def set_caller(self, stream: Stream, caller: Caller) -> None:
        stream.caller = caller
        self._next_expiry = min(self._next_expiry, caller.expires_at or math.inf)
        # The token may have been revoked in the moment since it was authenticated.
        self._check_revocations |= caller.revocable

    async def watch(self) -> None:
        stall_ticks = self._resources.limits.stall_timeout / TICK + 1
        checking: asyncio.Task[None] | None = None
        while True:
            await asyncio.sleep(TICK)
            for stream in [stream for stream in self._open if stream.blocked_ticks]:
                if stream.blocked_ticks > stall_ticks:
                    stream.end(Closing.TRY_AGAIN, "the client is too slow; reconnect with after")
                else:
                    stream.blocked_ticks += 1
            self._unread.sweep()
            if self._next_expiry <= time.time():
                self._end_expired()
            # With a shared store, another node may revoke a token at any time.
            is_due = self._check_revocations or self._resources.store.shared
            if is_due and (checking is None or checking.done()):
                self._check_revocations = False
                checking = self._resources.spawn(self.end_revoked())

    def _end_expired(self) -> None:
        self._next_expiry = math.inf
        for stream in self._open:
            try:
                check_expiry(stream.caller)
            except TurngateError as error:
                stream.end(Closing.UNAUTHENTICATED, error.detail)
            else:
                self._next_expiry = min(self._next_expiry, stream.caller.expires_at or math.inf)

    async def end_revoked(self) -> None:
        streams = [stream for stream in self._open if stream.caller.revocable]
        if not streams:
            return
        try:
            names = {stream.caller.revocation_name for stream in streams}
            revocations = await self._resources.store.tokens.revocations(list(names))
        except StoreError:
            self._check_revocations = True
            return
        for stream in streams:
            try:
                check_not_revoked(stream.caller, revocations)
            except TurngateError as error:
                stream.end(Closing.UNAUTHENTICATED, error.detail)

    async def drain(self) -> None:
        """Streams whose source has closed get time to end by themselves. The rest are ended here."""
        for _ in range(2):
            deadline = time.monotonic() + LAST_FRAMES_TIMEOUT
            while self._open and time.monotonic() < deadline:
                await asyncio.sleep(LAST_FRAMES_TIMEOUT / 50)
            self.end_all(Closing.RESTARTING, "the gateway is restarting")

    def end_all(self, code: Closing, reason: str) -> None:
        for stream in self._open:
            stream.end(code, reason)
