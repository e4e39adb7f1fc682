"""Readings of a process, and what a round reports."""

import itertools
import time
from collections.abc import Iterable, Sequence
from typing import Protocol

import psutil

from benchmarks.speed.pacing import MILLISECOND

Figures = dict[str, float]


class Reader(Protocol):
    @property
    def delays(self) -> Sequence[int]: ...


def cpu_seconds(*processes: psutil.Process) -> float:
    """User and system time of all their threads, without their children."""
    # The id that clock_getcpuclockid(3) gives on Linux. psutil's own figures are in hundredths of a second.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def percentiles(nanoseconds: Iterable[int], prefix: str = "") -> Figures:
    ordered = sorted(nanoseconds)
    return {f"{prefix}p{rank} ms": ordered[len(ordered) * rank // 100] / MILLISECOND for rank in (50, 99)}


def token_delays(tabs: Sequence[Reader], expected: int) -> Figures:
    """A round in which a tab misses a token, or gets one twice, counts for nothing."""
    if wrong := [len(tab.delays) for tab in tabs if len(tab.delays) != expected]:
        raise RuntimeError(f"{len(wrong)} tabs did not get {expected} tokens; one got {wrong[0]}")
    last = max(tab.delays[-1] for tab in tabs) / MILLISECOND
    return percentiles(itertools.chain.from_iterable(tab.delays for tab in tabs)) | {"last token ms": last}
