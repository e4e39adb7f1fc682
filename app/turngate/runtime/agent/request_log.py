"""Reports each request's body to the gateway, without repeating what an earlier request held.

Each list in a body, and each long value, becomes a chain of pieces. A piece is named by a hash of its content
and of the piece before it. Two requests that begin alike therefore share those pieces.
"""

import hashlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw

from turngate.protocol.conversation.messages import Message
from turngate.protocol.events import Emit
from turngate.protocol.json_steps import encode_in_steps
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.models.requests import BodyPiece, ModelRequestSent, SentRequest
from turngate.protocol.utils.give_way import LARGE_BYTES
from turngate.runtime.providers.media import MediaNames

MAX_INLINE_BYTES = 200
MAX_PIECE_BYTES = MAX_MESSAGE_BYTES // 3
"""A larger piece is replaced by its size. Pieces go out in events of up to twice this."""


class RequestLog:
    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        """Pieces that the gateway has, together with all the pieces before them."""

    def report(self, model: str, body: JsonObject, messages: Sequence[Message], emit: Emit) -> Iterator[int]:
        """It yields the size of each step's work, so that its caller can let other work run."""
        request = SentRequest(model, {}, {}, [])
        new: dict[str, BodyPiece] = {}
        names = MediaNames(messages)
        for key, given in body.items():
            value = given if key == "tools" else names.shorten(given)
            if isinstance(value, list | tuple) and value:
                request.body[key], request.chains[key] = [], (yield from self._chain(value, request, new))
            elif len(encode(value)) > MAX_INLINE_BYTES:
                request.body[key], request.chains[key] = None, (yield from self._chain([value], request, new))
            else:
                request.body[key] = value
        batch: dict[str, BodyPiece] = {}
        size = 0
        for name, piece in new.items():
            if size > MAX_PIECE_BYTES:
                emit(ModelRequestSent(batch))
                batch, size = {}, 0
            batch[name] = piece
            size += len(piece.value)
        emit(ModelRequestSent(batch, request))
        self._known.update(new)

    def _chain(
        self, values: Sequence[Any], request: SentRequest, new: dict[str, BodyPiece]
    ) -> Generator[int, None, str]:
        """Add the pieces that the gateway lacks to `new`, and return the name of the last piece."""
        names, sizes, unpaused = [""], [], 0
        for value in values:
            name, size = hashlib.sha256(names[-1].encode()), 0
            for data in encode_in_steps(value):
                name.update(data)
                size += len(data)
                if (unpaused := unpaused + len(data)) >= LARGE_BYTES:
                    yield unpaused
                    unpaused = 0
            names.append(name.hexdigest()[:24])
            sizes.append(size)
        for index in reversed(range(len(values))):
            if names[index + 1] in self._known:
                self._known.update(names[1 : index + 1])
                break
            new[names[index + 1]] = BodyPiece(names[index], _kept(values[index], sizes[index]))
            yield sizes[index]
        request.landmarks += [names[-(2**power)] for power in range(len(values).bit_length())]
        return names[-1]


def _kept(value: Any, size: int) -> Raw:
    return Raw(encode(value if size <= MAX_PIECE_BYTES else f"<{size} bytes, too large to keep>"))
