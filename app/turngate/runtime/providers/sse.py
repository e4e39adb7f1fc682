"""Server-sent events, read as bytes so that only CR and LF end a line and no character is cut in two."""

from typing import TypeVar

import msgspec

from turngate.protocol.jsonio import scrub
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.runtime.providers.errors import ProviderError

T = TypeVar("T")

_BOM = b"\xef\xbb\xbf"


class EventSplitter:
    """Gives each event's data. Names, ids and comments are dropped: both APIs say all in the data."""

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._data: list[bytes] = []
        self._data_size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        self._partial_line += rest
        found = []
        for line in lines:
            if not line:
                if self._data_size and (data := b"\n".join(self._data).strip()):
                    found.append(data)
                self._data.clear()
                self._data_size = 0
            elif line.startswith((b"data:", _BOM + b"data:")):
                self._data.append(line.partition(b":")[2])
                self._data_size += len(line)
        if self._data_size + len(self._partial_line) > MAX_MESSAGE_BYTES:
            raise ProviderError(f"an event of the stream is longer than {MAX_MESSAGE_BYTES} bytes")
        return found

    def finish(self) -> list[bytes]:
        """The last event, if the stream ended without the blank line after it."""
        return self.feed(b"\n\n\n")


class UnreadableEvent(ProviderError):
    """Event data that is not what the API sends."""


def decode_event(decoder: "msgspec.json.Decoder[T]", data: bytes) -> T:
    try:
        try:
            return decoder.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return decoder.decode(scrub(data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise UnreadableEvent(f"unreadable answer ({error}): {data.decode(errors='replace')}") from None
