"""Splits a stream of bytes into lines of bounded length. No I/O."""

from dataclasses import dataclass

from turngate.protocol.jsonio import scrub
from turngate.protocol.limits import MAX_MESSAGE_BYTES

HEAD_BYTES = 4096
"""How much of an oversized line is kept."""


@dataclass(frozen=True)
class Oversized:
    """Stands in for a line past the cap, as soon as it is known to be. The rest of it is skipped."""

    head: bytes
    """Its first bytes, as valid UTF-8."""


class LineSplitter:
    """Splits at LF and nowhere else, in time linear in the input. Blank lines are lines too."""

    def __init__(self, max_line_bytes: int = MAX_MESSAGE_BYTES) -> None:
        """`max_line_bytes` counts the LF."""
        self._cap = max_line_bytes
        self._partial = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        """The lines that `chunk` completes, without their LF, as valid UTF-8 with no lone surrogate."""
        lines: list[bytes | Oversized] = []
        start = 0
        end = chunk.rfind(b"\n")
        if end >= 0 and (self._partial or self._skipping):
            start = chunk.index(b"\n") + 1
            self._hold(chunk[: start - 1], lines)
            lines += self._release()
        if end >= start:
            whole = chunk[start:end]
            if len(whole) < self._cap:
                lines += scrub(whole).split(b"\n")
            else:
                lines += map(self._checked, whole.split(b"\n"))
        self._hold(chunk[end + 1 :], lines)
        return lines

    def finish(self) -> list[bytes | Oversized]:
        """At the end of input: the last line, if it had no LF."""
        return self._release()

    def _hold(self, piece: bytes, lines: list[bytes | Oversized]) -> None:
        if self._skipping:
            return
        if len(self._partial) + len(piece) < self._cap:
            self._partial += piece
            return
        lines.append(_oversized(bytes(self._partial[:HEAD_BYTES]) + piece[:HEAD_BYTES]))
        self._partial.clear()
        self._skipping = True

    def _release(self) -> list[bytes | Oversized]:
        line = bytes(self._partial)
        self._partial.clear()
        self._skipping = False
        return [scrub(line)] if line else []

    def _checked(self, line: bytes) -> bytes | Oversized:
        return scrub(line) if len(line) < self._cap else _oversized(line)


def _oversized(start: bytes) -> Oversized:
    return Oversized(scrub(start[:HEAD_BYTES]))
