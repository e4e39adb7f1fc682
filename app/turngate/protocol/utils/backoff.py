"""How long to wait before trying again."""

import random

_MAX_DOUBLINGS = 32
"""More would overflow a float after a long run of failures."""


def backoff(failures: int, *, first: float = 0.1, longest: float = 5.0) -> float:
    """Seconds to wait after this many failures in a row, counting from 1.

    The wait doubles from `first` up to `longest`. Up to a quarter is taken off at random, so that
    callers who failed together do not all come back together.
    """
    return min(first * 2.0 ** min(failures - 1, _MAX_DOUBLINGS), longest) * random.uniform(0.75, 1)
