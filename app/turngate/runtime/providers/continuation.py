"""Carrying on an answer that was cut: what the model is asked, and how its words are joined to those sent.

A model that takes a prefilled answer simply writes on. Any other is asked to begin by repeating the last few
words, which are then left out. Only that shows whether the cut fell inside a word, or before a space.
"""

import os
import re

from msgspec.structs import replace

from turngate.protocol.conversation.messages import AssistantMessage, ToolCallPart
from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.events import Emit
from turngate.runtime.providers.response import DraftCall, ResponseBuilder

ANCHOR_CHARACTERS = 48
MAX_OVERLAP = 2000
"""How far back a repetition may begin, unless it begins at the very start."""
MIN_OVERLAP = 4
_WORD = re.compile(r"(?<!\S)\S")


def continue_instruction(sent: str) -> str:
    text = sent.strip()
    return (
        "Your answer above was cut off by a restart. The user has it up to there, and sees what you write "
        "next as part of it. Do not start over, and do not mention the cut. Begin by repeating its last "
        f"words exactly, and write on from them. Those words are:\n{text[_anchor(text) :]}"
    )


def _anchor(text: str) -> int:
    start = max(len(text) - ANCHOR_CHARACTERS, 0)
    word = _WORD.search(text, start, len(text) - ANCHOR_CHARACTERS // 4)
    return word.start() if word else start


class OverlapTrimmer:
    """Takes a continuation piece by piece, and gives it back without what repeats the end of `sent`."""

    def __init__(self, sent: str, *, prefilled: bool) -> None:
        self._text = text = sent.strip()
        self._space = sent[len(sent.rstrip()) :]
        """What `sent` has after its last word, as far as the model has not written that again."""
        self._held = ""
        self._anchor = _anchor(text)
        words = _WORD.finditer(text, max(len(text) - MAX_OVERLAP, 0), len(text) - MIN_OVERLAP + 1)
        self._starts = set() if prefilled else {0, self._anchor, *(word.start() for word in words)}
        """The places in `_text` from which the model may be repeating it."""
        self._overlap = 0

    def add(self, piece: str) -> str:
        if not self._starts:
            return self._after_space(piece)
        self._held += piece
        said, text = self._held.lstrip(), self._text
        whole = {start for start in self._starts if len(text) - start <= len(said)}
        repeated = [start for start in whole if said.startswith(text[start:])]
        self._starts = {start for start in self._starts - whole if text.startswith(said, start)}
        if self._anchor in repeated:  # Text that repeats itself fits in several ways. This one was asked for.
            repeated, self._starts = [self._anchor], set()
        if repeated:
            self._overlap = len(text) - min(repeated)
        return "" if self._starts else self.flush()

    def flush(self) -> str:
        held, self._held, self._starts = self._held, "", set()
        if held and self._overlap:
            return self._after_space(held.lstrip()[self._overlap :])
        self._space = ""
        return held

    def _after_space(self, piece: str) -> str:
        common = len(os.path.commonprefix([piece, self._space]))  # noqa: RUF071
        self._space = self._space[common:] if common == len(piece) else ""
        return piece[common:]


class ContinuedResponse(ResponseBuilder):
    """The rest of an answer. Only its new words are reported, and its message is the whole answer."""

    def __init__(self, emit: Emit, sent: str) -> None:
        super().__init__(emit)
        self._sent = sent
        self.trimmer: OverlapTrimmer | None = None
        """Set for each attempt, once it is known how the model is asked."""

    def add_text(self, text: str) -> None:
        if new := self.trimmer.add(text) if self.trimmer else text:
            super().add_text(new)

    def add_reasoning(self, text: str) -> None:
        """This reasoning is about the cut, so it is not shown. A provider may still need it sent back."""
        self.count_size(len(text))
        self._reasoning.fragments.append(text)

    def add_call(self, call_id: str | None) -> DraftCall:
        self.flush()
        return super().add_call(call_id)

    def flush(self) -> None:
        if self.trimmer and (held := self.trimmer.flush()):
            super().add_text(held)

    def message(self) -> AssistantMessage:
        message = super().message()
        parts = list(message.parts)
        shown = (index for index, part in enumerate(parts) if isinstance(part, TextPart | ToolCallPart))
        index = next(shown, len(parts))
        if index < len(parts) and isinstance(first := parts[index], TextPart):
            parts[index] = replace(first, text=self._sent + first.text)
        else:
            parts.insert(index, TextPart(self._sent))
        return replace(message, parts=parts)
