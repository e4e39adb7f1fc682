"""Splits a stream of bytes into lines of bounded length. No I/O."""

import io
from dataclasses import dataclass

from turngate.protocol.jsonio import STEP_BYTES, scrub, whole_part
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
        self._scrubbed = io.BytesIO()
        """The start of a long line. It is scrubbed as it arrives, which leaves little to do at its end."""
        self._partial = bytearray()
        self._held = 0
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        """The lines that `chunk` completes, without their LF, as valid UTF-8 with no lone surrogate."""
        lines: list[bytes | Oversized] = []
        start = 0
        end = chunk.rfind(b"\n")
        if end >= 0 and (self._held or self._skipping):
            start = chunk.index(b"\n") + 1
            self._hold(chunk[: start - 1], lines)
            lines += self.finish()
        if end >= start:
            whole = chunk[start:end]
            if len(whole) < self._cap:
                lines += scrub(whole).split(b"\n")
            else:
                lines += map(self._checked, whole.split(b"\n"))
        self._hold(chunk[end + 1 :], lines)
        return lines

    def _hold(self, piece: bytes, lines: list[bytes | Oversized]) -> None:
        if self._skipping:
            return
        self._held += len(piece)
        if self._held >= self._cap:
            start = self._scrubbed.getvalue() or bytes(self._partial)
            lines.append(_oversized(start[:HEAD_BYTES] + piece[:HEAD_BYTES]))
            self._forget(skipping=True)
            return
        self._partial += piece
        if len(self._partial) >= STEP_BYTES:
            whole = whole_part(bytes(self._partial))
            self._scrubbed.write(scrub(whole))
            del self._partial[: len(whole)]

    def finish(self) -> list[bytes | Oversized]:
        """End the line that has begun, if one has. Call this at the end of input, which may lack an LF."""
        self._scrubbed.write(scrub(bytes(self._partial)))
        line = self._scrubbed.getvalue()
        self._forget(skipping=False)
        return [line] if line else []

    def _forget(self, *, skipping: bool) -> None:
        self._scrubbed, self._held, self._skipping = io.BytesIO(), 0, skipping
        self._partial.clear()

    def _checked(self, line: bytes) -> bytes | Oversized:
        return scrub(line) if len(line) < self._cap else _oversized(line)


def _oversized(start: bytes) -> Oversized:
    return Oversized(scrub(start[:HEAD_BYTES]))
