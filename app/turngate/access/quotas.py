"""The per-user limits of `[limits]`. None applies to the operator's calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from turngate.access.caller import Caller
from turngate.protocol.errors import TurngateError
from turngate.settings import Limits
from turngate.store.base import OwnerUsage
from turngate.store.interfaces import Store

_DAY = 86400
_SOON = 5
"""`Retry-After` where something under way must end first."""
_LATER = 60
"""`Retry-After` where the user must delete something first."""
OVER_RATE_PAUSE = 0.1
"""A request over the rate is refused this late, or a client that retries at once would spin the node."""


class Quotas:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store = store
        self._limits = limits

    async def count_request(self, caller: Caller) -> None:
        if caller.user is None:
            return
        try:
            await self._spend("requests_per_minute", caller.user)
        except TurngateError:
            await asyncio.sleep(OVER_RATE_PAUSE)
            raise

    @asynccontextmanager
    async def new_session(self, caller: Caller, size: int) -> AsyncIterator[None]:
        """Store the session inside the block, so that the user's next one is checked against it."""
        async with self._exclusive(caller):
            await self.check_room(caller, size)
            yield

    @asynccontextmanager
    async def new_file(self, caller: Caller, size: int) -> AsyncIterator[None]:
        """Store the session's new size inside the block."""
        async with self._exclusive(caller):
            await self.check_bytes(caller, size)
            yield

    async def check_room(self, caller: Caller, size: int = 0) -> None:
        """Whether the user may have one more session."""
        if caller.user is not None:
            usage = await self._usage_today(caller.user)
            if usage.sessions >= self._limits.sessions_per_user:
                raise self._over("sessions_per_user", _LATER)
            self._check_bytes(usage, size)

    @asynccontextmanager
    async def new_turn(
        self, caller: Caller, size: int, *, running: Callable[[], bool], counted: bool = False
    ) -> AsyncIterator[None]:
        """Store the turn or steer inside the block. A session that is `running` adds no running turn.

        Pass `counted` when a turn is checked again, so that it counts only once against the rate.
        """
        if caller.user is None:
            yield
            return
        async with self._store.quotas.exclusive(caller.user):
            usage = await self._usage_today(caller.user)
            if not running() and usage.open_sessions >= self._limits.running_turns_per_user:
                raise self._over("running_turns_per_user", _SOON)
            self._check_bytes(usage, size)
            self._check_tokens(usage)
            if not counted:
                await self._spend("turns_per_minute", caller.user)
            yield

    @asynccontextmanager
    async def socket(self, caller: Caller) -> AsyncIterator[None]:
        if caller.user is None:
            yield
            return
        if not await self._store.quotas.add_socket(caller.user, self._limits.sockets_per_user):
            raise self._over("sockets_per_user", _SOON)
        try:
            yield
        finally:
            await self._store.quotas.remove_socket(caller.user)

    async def check_bytes(self, caller: Caller, size: int = 0) -> None:
        if caller.user is not None:
            self._check_bytes(await self._usage_today(caller.user), size)

    async def check_step(self, user: str) -> None:
        """Whether a running turn may have another round."""
        usage = await self._usage_today(user)
        self._check_bytes(usage, 0)
        self._check_tokens(usage)

    def _exclusive(self, caller: Caller) -> AbstractAsyncContextManager[object]:
        return nullcontext() if caller.user is None else self._store.quotas.exclusive(caller.user)

    async def _usage_today(self, user: str) -> OwnerUsage:
        now = time.time()
        return await self._store.usage.totals(user, now - now % _DAY)

    async def _spend(self, name: str, user: str) -> None:
        if wait := await self._store.quotas.spend(name, user, getattr(self._limits, name)):
            raise self._over(name, wait)

    def _check_bytes(self, usage: OwnerUsage, more: int) -> None:
        if usage.size + more > self._limits.bytes_per_user:
            raise self._over("bytes_per_user", _LATER)

    def _check_tokens(self, usage: OwnerUsage) -> None:
        if 0 < self._limits.tokens_per_day <= usage.tokens:
            raise self._over("tokens_per_day", _DAY - time.time() % _DAY)

    def _over(self, name: str, retry_after: float) -> TurngateError:
        detail = f"{name} ({getattr(self._limits, name)}) is reached"
        return TurngateError("quota", detail, retry_after=retry_after)
