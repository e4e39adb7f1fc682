"""When to try again."""

import asyncio
import random
import time

from turngate.protocol.errors import TurngateError

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0


def is_passing(error: TurngateError) -> bool:
    """Whether the gateway was out of reach, restarting or without its store, rather than refusing."""
    return error.status in (502, 503, 504)


class Backoff:
    """Growing, jittered pauses between failures, until they have gone on for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        self._delay = FIRST_DELAY
        self._failing_since: float | None = None

    def renew_patience(self) -> None:
        """The gateway answers, but may yet send us away: the pauses go on growing until `reset`."""
        self._failing_since = None

    async def pause_or_raise(self, error: TurngateError) -> None:
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        left = self._failing_since + self._patience - now
        if left <= 0 or not is_passing(error):
            raise error
        await asyncio.sleep(min(left, self._delay * random.uniform(0.5, 1)))
        self._delay = min(self._delay * 2, LONGEST_DELAY)
