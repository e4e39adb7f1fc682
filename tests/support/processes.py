"""Looking at processes."""

import contextlib

import psutil


def is_running(pid):
    """A zombie does not count: an orphan is reaped by init, which a container may lack."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
