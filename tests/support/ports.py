"""Loopback ports for servers that must be told theirs, or that stop and come back.

A port that the system picks may be picked again for another process while nothing listens on it. These lie
below the system's range, in blocks that each belong to one process until it exits.
"""

import random
import socket
from contextlib import suppress

BLOCK = 50
STARTS = range(20_000, 32_000, BLOCK)


def _ports():
    claims = []  # To bind a block's first port for UDP is to own the block.
    for start in random.SystemRandom().sample(STARTS, len(STARTS)):
        claims.append(claim := socket.socket(type=socket.SOCK_DGRAM))
        try:
            claim.bind(("127.0.0.1", start))
        except OSError:
            claim.close()
        else:
            yield from range(start, start + BLOCK)


_own = _ports()


def free_port():
    """Nothing listens on it, and no other test is given it."""
    for port in _own:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("every port for tests is taken")
