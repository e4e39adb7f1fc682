"""Reads the body of a chat library's request without holding all of the history that it repeats.

The libraries post every earlier message each time, with its images and tool outputs. Once a body outgrows
what one message may have, the bulky values in `messages` are replaced by a marker, oldest first.
"""

import re
from collections import deque
from dataclasses import dataclass

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import count_values
from turngate.protocol.limits import MAX_JSON_VALUES, MAX_MESSAGE_BYTES

OMITTED = "\0omitted"
MAX_STEPS = 1_000_000
"""Brackets and long strings in one body. Each costs a pass of a Python loop."""
_OMITTED_TEXT = b'"\\u0000omitted"'
_OMITTED_OBJECT = b'{"type":%b,"id":"","value":""}' % _OMITTED_TEXT
"""It fits each place where the libraries put an object."""
_SHORT_BYTES = 300
"""No id is longer."""
_LARGE_BYTES = 64 * 1024
"""Larger values go first. They are files, while a turn's text may still be compared with the log."""
_KEPT_VALUES = MAX_JSON_VALUES // 2
_NEWEST_VALUES = MAX_JSON_VALUES * 9 // 10
"""The newest value may be a result that is needed, so it is left more room."""
_FIELD_DEPTH = 5
"""The body, `messages`, a message, its parts or calls, and one of those."""
_PLAIN = re.compile(rb'[^"\[\]{}]*(?:"[^"\\]{0,%d}"[^"\[\]{}]*)*' % _SHORT_BYTES)
_STRING = re.compile(rb'[^"\\]*(?:\\.[^"\\]*)*', re.DOTALL)
_MESSAGES_KEY = re.compile(rb'"messages"\s*:\s*\Z')


@dataclass(eq=False, slots=True)
class _Piece:
    data: bytearray
    marker: bytes = b""
    """What may stand for it, if it is a bulky value."""
    values: int = 0
    omitted: bool = False


class HistoryTrimmer:
    """It follows only strings and brackets. JSON that is not valid is refused when the result is parsed."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces = [_Piece(bytearray())]
        self._large: deque[_Piece] = deque()
        self._small: deque[_Piece] = deque()
        self._with_values: deque[_Piece] = deque()
        self._values = self._depth = self._steps = 0
        self._in_messages = self._in_string = False
        self._carried = b""

    def write(self, chunk: bytes) -> None:
        data, self._carried, at = self._carried + chunk, b"", 0
        if self._in_string and b'"' not in data and b"\\" not in data:
            self._append(data)  # It is the middle of a file, where `in` is far quicker than a pattern.
            at = len(data)
        while at < len(data):
            match = (_STRING if self._in_string else _PLAIN).match(data, at)
            assert match
            self._append(match[0])
            mark, at = data[match.end() : match.end() + 1], match.end() + 1
            if mark == b"\\":  # The rest of the escape is in the next chunk.
                self._carried = mark
            elif mark:
                self._step(mark)
        self._trim()

    def getvalue(self) -> bytes:
        return b"".join(piece.data for piece in self._pieces) + self._carried

    def _step(self, mark: bytes) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise TurngateError("too_large", "messages: the history has too many values; post less of it")
        opens = not self._in_string and mark in b'"[{'
        if mark == b'"':
            self._in_string = opens
        elif opens and self._depth == 1:
            self._in_messages = bool(_MESSAGES_KEY.search(self._pieces[-1].data[-64:]))
        if not opens and mark != b'"':
            self._depth -= 1
        lowest = 3 if mark == b'"' else _FIELD_DEPTH
        is_value = self._in_messages and lowest <= self._depth <= _FIELD_DEPTH
        if is_value and opens:
            self._pieces.append(_Piece(bytearray(), _OMITTED_TEXT if mark == b'"' else _OMITTED_OBJECT))
        self._append(mark)
        if is_value and not opens and self._pieces[-1].marker:
            self._end_value(self._pieces[-1])
        if opens and mark != b'"':
            self._depth += 1
        self._in_messages &= self._depth > 1

    def _append(self, data: bytes) -> None:
        if not (piece := self._pieces[-1]).omitted:
            piece.data += data
            self.size += len(data)

    def _end_value(self, piece: _Piece) -> None:
        if len(piece.data) <= _SHORT_BYTES:
            self._pieces.pop()
            self._pieces[-1].data += piece.data
            return
        (self._large if len(piece.data) > _LARGE_BYTES else self._small).append(piece)
        if piece.marker is _OMITTED_OBJECT:
            piece.values = count_values(bytes(piece.data))
            self._values += piece.values
            self._with_values.append(piece)
        self._pieces.append(_Piece(bytearray()))

    def _trim(self) -> None:
        while self._values > (_KEPT_VALUES if len(self._with_values) > 1 else _NEWEST_VALUES):
            self._omit(self._with_values.popleft())
        while self.size > MAX_MESSAGE_BYTES:
            last = self._pieces[-1]
            if self._large:
                self._omit(self._large.popleft())
            elif last.marker and len(last.data) > MAX_MESSAGE_BYTES * 7 // 8:
                self._omit(last)  # It is too large to be of any use.
            elif self._small:
                self._omit(self._small.popleft())
            else:
                raise TurngateError("too_large", f"the body is over {MAX_MESSAGE_BYTES} bytes")

    def _omit(self, piece: _Piece) -> None:
        self.size += len(piece.marker) - len(piece.data)
        self._values -= piece.values
        piece.data, piece.values, piece.omitted = bytearray(piece.marker), 0, True
