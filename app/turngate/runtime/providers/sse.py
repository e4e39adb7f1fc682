"""Server-sent events, read as bytes so that only CR and LF end a line and no character is cut in two."""

import re
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import msgspec

from turngate.protocol.jsonio import BOM, scrub
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.runtime.providers.errors import ProviderError, provider_error
from turngate.runtime.providers.response import ResponseBuilder

T = TypeVar("T")

_HIGH_SURROGATE_AT_END = re.compile(rb'\\u[dD][89abAB][0-9a-fA-F]{2}(?=")')
_LOW_SURROGATE_AT_START = re.compile(rb'(?<=")(?=\\u[dD][c-fC-F])')


class EventSplitter:
    """Gives each event's data. Names, ids and comments are dropped: the APIs say all in the data."""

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
            elif line.startswith((b"data:", BOM + b"data:")):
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


class EventReader(ABC, Generic[T]):
    """Turns the events of one response into a `ResponseBuilder`. Each API has a subclass."""

    decoder: "msgspec.json.Decoder[T]"

    def __init__(self, response: ResponseBuilder) -> None:
        self.response = response
        self._decode = self.decoder.decode
        self._held: re.Match[bytes] | None = None
        """An event whose text ends in half a surrogate pair. A server that counts in UTF-16 cuts there."""

    @abstractmethod
    def read(self, event: T, /) -> bool:
        """True if the event closes the stream. Raises `ProviderError` for an error event."""

    @abstractmethod
    def flush(self) -> None:
        """Add what was held back to see what followed it."""

    def feed(self, data: bytes) -> bool:
        if self._held:
            data = self._release(self._held, data)
        try:
            event = self._decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            if data == b"[DONE]":
                return True
            self._held = _HIGH_SURROGATE_AT_END.search(data)
            return False if self._held else self._read_scrubbed(data)
        return self.read(event)

    def close(self) -> None:
        """Called once the stream has ended, unless it failed or was cancelled."""
        if self._held:
            self._release(self._held, b"")
        self.flush()

    def _release(self, high: re.Match[bytes], following: bytes) -> bytes:
        """Read the held event. Its half of the pair moves into `following`, if that has the other half."""
        self._held, data = None, high.string
        if low := _LOW_SURROGATE_AT_START.search(following):
            data = data[: high.start()] + data[high.end() :]
            following = following[: low.start()] + high[0] + following[low.start() :]
        self._read_scrubbed(data)
        return following

    def _read_scrubbed(self, data: bytes) -> bool:
        try:
            event = self._decode(scrub(data))
        except (msgspec.DecodeError, RecursionError) as error:
            text = data.decode(errors="replace")
            if text.lstrip().startswith("<"):
                raise ProviderError(provider_error(text).message) from None
            raise UnreadableEvent(f"unreadable answer ({error}): {text}") from None
        return self.read(event)
