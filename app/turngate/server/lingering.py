"""Closing a connection so that the last thing sent on it arrives, and within a time limit.

A socket that is closed with unread input is reset, and the peer then loses what we sent last: the refusal of
the very message that it is still sending. So the rest of the input is read and dropped first. asyncio would
also wait for ever to flush to a peer that has stopped reading, so that wait is cut off.
"""

import asyncio

LINGER = 5.0


def close_lingering(transport: asyncio.Transport) -> None:
    """The transport's own protocol hears nothing more of it, so the caller must tell it that it is closed."""
    transport.set_protocol(_DiscardInput(asyncio.get_running_loop().call_later(LINGER, transport.abort)))
    transport.resume_reading()
    try:
        transport.write_eof()
    except (OSError, RuntimeError):
        transport.abort()


class _DiscardInput(asyncio.Protocol):
    """Reads to the peer's end of file, at which asyncio closes the transport."""

    def __init__(self, deadline: asyncio.TimerHandle) -> None:
        self._deadline = deadline

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
