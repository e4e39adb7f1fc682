"""When to try again."""

import asyncio
import time

from turngate.protocol.errors import TurngateError
from turngate.protocol.utils.backoff import backoff

LONGEST_DELAY = 5.0


def is_outage(error: TurngateError) -> bool:
    """Whether the gateway was out of reach, restarting or without its store, rather than refusing."""
    return error.status in (502, 503, 504)


class Backoff:
    """Growing, jittered pauses between failures, until they have gone on for `timeout` seconds."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self._failing_since: float | None = None

    def restart_timeout(self) -> None:
        """Call it on connecting. The connection may drop again at once, so the pauses keep growing."""
        self._failing_since = None

    async def pause_or_raise(self, error: TurngateError) -> None:
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        left = self._failing_since + self._timeout - now
        if left <= 0 or not is_outage(error):
            raise error
        self._failures += 1
        await asyncio.sleep(min(left, backoff(self._failures, longest=LONGEST_DELAY)))
