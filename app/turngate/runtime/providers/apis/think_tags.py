"""Reasoning that a server leaves in the text, between `<think>` and `</think>` at the start of an answer."""

from collections.abc import Callable

from turngate.runtime.providers.response import ResponseBuilder

_OPEN, _CLOSE = "<think>", "</think>"
_MAX_LEADING_SPACE = 64


class ThinkTags:
    """`add` takes each piece of text. Once the answer proper has begun, it is the response's own method."""

    def __init__(self, response: ResponseBuilder) -> None:
        self._response = response
        self._held = ""
        """Text that may turn out to be part of a tag."""
        self.add: Callable[[str], None] = self._at_start

    def flush(self) -> None:
        held, self._held = self._held, ""
        if held and self.add == self._inside:
            self._response.add_reasoning(held)
        elif held:
            self._answer(held)

    def _at_start(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        start = text[:_MAX_LEADING_SPACE].lstrip() + text[_MAX_LEADING_SPACE:]
        if start.startswith(_OPEN):
            self.add = self._inside
            self._inside(start.removeprefix(_OPEN))
        elif _OPEN.startswith(start):
            self._held = text
        else:
            self._answer(text)

    def _inside(self, piece: str) -> None:
        reasoning, closed, rest = (self._held + piece).partition(_CLOSE)
        self._held = ""
        if not closed and (cut := reasoning.rfind("<")) >= 0 and _CLOSE.startswith(reasoning[cut:]):
            reasoning, self._held = reasoning[:cut], reasoning[cut:]
        if reasoning:
            self._response.add_reasoning(reasoning)
        if closed:
            self.add = self._after
            self._after(rest)

    def _after(self, piece: str) -> None:
        if text := piece.lstrip():
            self._answer(text)

    def _answer(self, text: str) -> None:
        self.add = self._response.add_text
        self.add(text)
