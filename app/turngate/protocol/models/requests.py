"""The form in which the bodies of model requests are reported and stored, so that each piece is kept once."""

import msgspec

from turngate.protocol.events import Event
from turngate.protocol.jsonio import JsonObject


class BodyPiece(msgspec.Struct, array_like=True):
    """One item of a list in a body, or one long value."""

    previous: str
    """The name of the item before it, or empty."""
    value: msgspec.Raw


class SentRequest(msgspec.Struct, omit_defaults=True):
    model: str
    body: JsonObject
    """A field that is in `chains` is `[]` here if it is a list, and otherwise null."""
    chains: dict[str, str]
    """The name of the last piece of each such field."""
    landmarks: list[str] = []
    """The names of a few pieces, at doubling distances from the end of each chain.

    The session's next process is given them, and reports only the pieces that follow one.
    """


class ModelRequestSent(Event):
    """New pieces by name. The last event of a request has the request itself. It is never logged."""

    pieces: dict[str, BodyPiece]
    request: SentRequest | None = None
