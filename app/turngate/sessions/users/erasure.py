"""Erases all that is kept of one user. The store notes the request first, so any node can finish it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from turngate.protocol.errors import TurngateError
from turngate.sessions.registry import Registry
from turngate.store.base import DamagedError, OwnedElsewhereError

RESUME_INTERVAL = 5.0
_AT_ONCE = 16
_RETRY_PAUSE = 0.2
_TIMEOUT_IN_LEASES = 2
"""A dead node's sessions are free after one lease."""

DeleteElsewhere = Callable[[str, str], Awaitable[None]]
"""Asks the node at an address to delete a session."""


class UserErasure:
    def __init__(self, registry: Registry, delete_elsewhere: DeleteElsewhere | None = None) -> None:
        self._registry = registry
        self._resources = registry.resources
        self._users = registry.resources.store.users
        self._delete_elsewhere = delete_elsewhere

    async def run(self) -> None:
        """Finish the erasures that a kill or a failure has cut short."""
        while True:
            with suppress(TurngateError):
                for user in await self._users.unfinished_erasures(_AT_ONCE):
                    with suppress(TurngateError):
                        await self.finish(user)
            await asyncio.sleep(RESUME_INTERVAL)

    async def finish(self, user: str) -> None:
        """Carry out what `UserStore.begin_erasure` has noted. Raises `unavailable` if it has to wait."""
        timeout = _TIMEOUT_IN_LEASES * self._resources.limits.lease
        earlier, progress_at = set[str](), time.monotonic()
        while found := set(await self._users.sessions_to_erase(user, _AT_ONCE)):
            if found != earlier:
                earlier, progress_at = found, time.monotonic()
            elif self._resources.draining or time.monotonic() > progress_at + timeout:
                detail = "a session cannot be reached yet; the erasure will finish by itself"
                raise TurngateError("unavailable", detail, retry_after=RESUME_INTERVAL)
            else:
                await asyncio.sleep(_RETRY_PAUSE)
            await asyncio.gather(*map(self._try_to_delete, found))
        for name, driver in self._resources.drivers.items():
            if (shared := driver.folders(None).root) != (own := driver.folders(user).root):
                await self._resources.erase(name, str(own.relative_to(shared)))
        # This comes last, because ending a turn adds to the ledger.
        await self._users.finish_erasure(user)

    async def _try_to_delete(self, session_id: str) -> None:
        with suppress(TurngateError):
            try:
                await self._registry.delete(await self._registry.open(session_id))
            except DamagedError:
                await self._registry.delete_damaged(session_id)
            except OwnedElsewhereError as elsewhere:
                if self._delete_elsewhere:
                    await self._delete_elsewhere(elsewhere.node_url, session_id)
