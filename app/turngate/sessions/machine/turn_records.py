"""What is stored of each turn of a conversation, and of the model's history.

Like `records.py`, which has their keys, this is a released format.
"""

from typing import Any, Literal

from msgspec import Struct

from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.usage import Usage
from turngate.sessions.machine.records import Ending


class PostedTurn(Struct, omit_defaults=True):
    """How a turn came through an adapter."""

    route: str
    messages: list[tuple[str, int]]
    """The id of each user message, and how many of the input's parts are that message's."""
    run_id: str | None = None


Removed = dict[str, Literal["input", "answer", "turn"]]
"""By turn id, what the last page that posted had removed from its history."""


class EndedTurn(Struct, omit_defaults=True):
    id: str
    """Empty for the messages that a fork inherits."""
    accepted_seq: int
    first_seq: int
    last_seq: int
    ending: Ending
    usage: Usage = Usage()
    model: str | None = None
    message_count: int | None = None
    """How many of the inherited messages a truncation has left."""

    @property
    def frames(self) -> int:
        return self.last_seq - self.first_seq + 1


class ReducedTurn(Struct):
    """What the reducer makes of a turn's events."""

    messages: list[JsonObject]
    text: str
    output: Any


class Cut(Struct, omit_defaults=True):
    """What a lost runtime did not get to add to the history."""

    text_after: int
    text_until: int
    results: dict[str, Content] = {}
    steers: list[str] = []
    context: str | None = None
    """The newest context that came with one of `results`."""


class HistoryEdit(Struct, omit_defaults=True):
    """One change to the model's history. Whole snapshots would grow with the square of its length."""

    turn_id: str
    messages: list[JsonObject] = []
    replace: bool = False
    cut: Cut | None = None
    arguments: dict[str, str] = {}
    """By call id, new arguments for calls in the model's latest answer."""


class Truncation(Struct, omit_defaults=True):
    """What one truncation takes out of the conversation."""

    before_turn_id: str
    turns: list[EndedTurn]
    keeps_turns: bool
    kept_edits: int
    history_base: int
    inherited: EndedTurn | None = None
    """What is left of the inherited messages, if it cuts into them."""
    edits: list[HistoryEdit] = []
    """The dropped edits of the history. They are stored apart, under `DROPPED`."""
    seq: int = 0
    last_turn_failed: bool = False
    """Whether the last turn that it keeps ended in an error."""
