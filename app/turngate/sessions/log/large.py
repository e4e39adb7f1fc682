"""Commits of one large batch each, beside the group commit, so that it holds up only its session."""

import asyncio
import logging
from collections.abc import Callable

from turngate.protocol.utils.backoff import backoff
from turngate.store.base import Batch, StoreError
from turngate.store.interfaces import Store

logger = logging.getLogger(__name__)

ATTEMPTS = 3
"""Failures before the batch is given up. They count only while the store takes other commits."""


async def commit_alone(store: Store, batch: Batch, store_is_failing: Callable[[], bool]) -> str | None:
    """Returns why the batch was not stored, if it was not. A write that arrives late has a stale epoch."""
    failures, cause = 0, StoreError()
    while failures < ATTEMPTS:
        try:
            refused = await store.sessions.commit([batch])
        except Exception as error:
            logger.warning("a large commit failed: %s", error, exc_info=not isinstance(error, StoreError))
            cause = error if isinstance(error, StoreError) else cause
            await asyncio.sleep(backoff(failures + 1, first=0.5, longest=2))
            failures += not store_is_failing()
        else:
            return "another node has taken the session" if refused else None
    return f"so large a change could not be stored: {cause.detail}"
