"""Keeps a framework's own state inside the session's history, which the gateway stores.

The history is in chat form, which cannot hold all that a framework knows. So each answer of the model also
carries a checkpoint: the framework's state up to and including that answer. A state is some named lists of
JSON values. A checkpoint gives the new values in full and the others as ranges in the previous checkpoint,
so the store grows in step with the conversation, even if the agent trims or summarises its messages.

Before each later request of a run, an answer with no parts carries one too, for the turn to resume from.

The messages after the last checkpoint, such as results and new input, are converted from chat form.
"""

import logging
from collections.abc import Sequence
from typing import Any

from turngate.protocol.conversation.messages import Message
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES

logger = logging.getLogger(__name__)

MAX_CHECKPOINT_BYTES = MAX_MESSAGE_BYTES - 2**20
"""Leaves room in a frame for the answer that carries it."""

State = dict[str, list[Any]]


class HistoryCheckpoints:
    """Reads the last state from a history, and writes the following ones."""

    def __init__(self, framework: str, history: Sequence[Message]) -> None:
        self._key = f"{framework}_checkpoint"
        self.state: State = {}
        covered = 0
        for count, message in enumerate(history, 1):
            if (checkpoint := (message.provider_data or {}).get(self._key)) is not None:
                self.state = {name: _apply(self.state.get(name, []), it) for name, it in checkpoint.items()}
                covered = count
        self.later = list(history[covered:])
        """The messages that the history had after its last checkpoint."""

    def write(self, state: State) -> JsonObject | None:
        """The provider data for the next message of the history."""
        checkpoint = {name: _difference(self.state.get(name, []), values) for name, values in state.items()}
        if len(encode(checkpoint)) > MAX_CHECKPOINT_BYTES:
            logger.error(
                "the agent's state grew by over %d bytes; only its messages are kept", MAX_CHECKPOINT_BYTES
            )
            return None
        self.state = state
        return {self._key: checkpoint}


def _difference(old: list[Any], new: list[Any]) -> list[Any]:
    """`new` as a list of `[start, end]`, for a slice of `old`, and `{"new": value}`."""
    known = [encode(value) for value in old]
    places = {encoded: index for index, encoded in reversed(list(enumerate(known)))}
    pieces: list[Any] = []
    for value in new:
        last, encoded = pieces[-1] if pieces else None, encode(value)
        if isinstance(last, list) and known[last[1] : last[1] + 1] == [encoded]:
            last[1] += 1
        elif (index := places.get(encoded)) is not None:
            pieces.append([index, index + 1])
        else:
            pieces.append({"new": value})
    return pieces


def _apply(old: list[Any], pieces: list[Any]) -> list[Any]:
    new: list[Any] = []
    for piece in pieces:
        new += old[piece[0] : piece[1]] if isinstance(piece, list) else [piece["new"]]
    return new
