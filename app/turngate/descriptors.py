"""Notices that the process can open no more files. The event loop would drop new connections in silence."""

import asyncio
import logging
import os
import resource
from contextlib import ExitStack

from turngate.protocol.errors import TurngateError

logger = logging.getLogger(__name__)

SPARE = 8
"""A gateway with fewer free descriptors cannot start a runtime, and is about to drop connections."""
INTERVAL = 1.0


def check_descriptors() -> None:
    try:
        with ExitStack() as opened:
            for _ in range(SPARE):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        detail = f"the gateway has run out of open files: raise its limit of {limit} (ulimit -n)"
        raise TurngateError("unavailable", detail, retry_after=1) from None


async def watch_descriptors() -> None:
    """Log each shortage once."""
    short = False
    while True:
        await asyncio.sleep(INTERVAL)
        try:
            check_descriptors()
        except TurngateError as error:
            if not short:
                logger.error("%s", error.detail)
            short = True
        else:
            short = False
