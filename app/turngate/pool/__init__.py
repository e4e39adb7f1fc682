"""Warm processes, the placement of sessions in them, the queue for turns, and restarts."""

from turngate.pool.place import Place
from turngate.pool.pool import Pool
from turngate.pool.workers import ProcessInfo

__all__ = ["Place", "Pool", "ProcessInfo"]
