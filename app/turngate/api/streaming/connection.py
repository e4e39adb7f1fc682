"""What `turngate serve` tells the application about a connection. A mounted gateway does without."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from starlette.types import Scope

from turngate.settings import Limits

CONNECTION = "turngate.connection"
"""The key of the `Connection` in the `state` of a request's scope."""
_ALIGNED_FROM = 10.0
_ALIGNMENT = 0.25


@dataclass(slots=True)
class Connection:
    transport: asyncio.Transport
    on_authenticated: Callable[[], None]
    try_send: Callable[[bytes], bool] | None = None
    """On a WebSocket: sends a text message at once, or returns False if the socket is full or closed."""


def connection_of(scope: Scope) -> Connection | None:
    connection: Connection | None = scope.get("state", {}).get(CONNECTION)
    return connection


def connection_timeout(limits: Limits) -> float:
    """When a silent connection is given up. A stalled client has until then to read why it was closed."""
    return 2 * limits.stall_timeout + 10


def heartbeat_delay(seconds: float) -> float:
    """Rounds a long wait up to a quarter of a second on the loop's clock, so that heartbeats share wake-ups.

    With many idle sockets, waking the process for each one would cost more than its ping.
    """
    if seconds < _ALIGNED_FROM:
        return seconds
    return seconds + -(asyncio.get_running_loop().time() + seconds) % _ALIGNMENT
