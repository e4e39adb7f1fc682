"""Warm processes, the placement of sessions in them, the queue for turns, and restarts."""

from turngate.pool.handle import PoolHandle
from turngate.pool.pool import Pool

__all__ = ["Pool", "PoolHandle"]
