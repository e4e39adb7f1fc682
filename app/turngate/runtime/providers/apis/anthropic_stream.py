"""Reads an answer from Anthropic's Messages API."""

from typing import Any

import msgspec

from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.providers.apis.think_tags import ThinkTags
from turngate.runtime.providers.base import count
from turngate.runtime.providers.errors import provider_error
from turngate.runtime.providers.response import DraftCall, DraftText, ResponseBuilder
from turngate.runtime.providers.sse import EventReader

_COUNTS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
    "output_tokens_details.thinking_tokens",
)


class _Piece(msgspec.Struct, gc=False):
    """A content block as it starts, or a delta."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: JsonObject | None = None


class _Start(msgspec.Struct, gc=False):
    usage: JsonObject | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Piece | None = None
    content_block: _Piece | None = None
    message: _Start | str | None = None
    usage: JsonObject | None = None
    error: Any = None
    content: list[_Piece] | None = None
    """With `stop_reason`, from a server that answers all at once although it was asked to stream."""
    stop_reason: str | None = None


class Reader(EventReader[_Event]):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self, response: ResponseBuilder) -> None:
        super().__init__(response)
        self._text = ThinkTags(response)
        self._calls: dict[int, tuple[DraftCall, Any]] = {}
        self._thinking: dict[int, tuple[DraftText, list[str]]] = {}
        """Each open thinking block, with the pieces of its signature."""
        self._counts: dict[str, int] = {}

    def read(self, event: _Event) -> bool:
        if event.type == "content_block_delta" and event.delta:
            self._add(event.index, event.delta)
            return False
        if event.type == "content_block_start" and event.content_block:
            self._open(event.index, event.content_block)
        elif event.type == "content_block_stop":
            self._close(event.index)
        elif event.type == "message_start" and isinstance(event.message, _Start):
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            if event.delta and (reason := event.delta.stop_reason):
                details = event.delta.stop_details or {}
                self.response.finish(reason, str(details.get("explanation") or details.get("category") or ""))
        elif event.type == "message":
            for index, block in enumerate(event.content or ()):
                self._open(index, block)
                self._close(index)
            self._count(event.usage)
            self.response.finish(event.stop_reason or "stop")
        elif event.error or event.type == "error":
            raise provider_error(event.error or str(event.message or "the stream ended with an error"))
        return event.type == "message_stop"

    def flush(self) -> None:
        self._text.flush()

    def _open(self, index: int, block: _Piece) -> None:
        if block.type == "tool_use":
            call = self.response.add_call(block.id)
            self._calls[index] = call, block.input
            self.response.name_call(call, block.name or "")
        elif block.type == "text":
            self.response.begin_text()
        elif block.type == "thinking":
            self._thinking[index] = self.response.begin_reasoning(), []
        elif block.type == "redacted_thinking":
            self.response.count_size(len(block.data or ""))
            self.response.begin_reasoning().provider_data = {"type": block.type, "data": block.data}
        self._add(index, block)

    def _add(self, index: int, piece: _Piece) -> None:
        if piece.text:
            self._text.add(piece.text)
        elif piece.partial_json and index in self._calls:
            self.response.add_arguments(self._calls[index][0], piece.partial_json)
        elif index in self._thinking:
            if piece.thinking:
                self.response.add_reasoning(piece.thinking)
            if piece.signature:
                self.response.count_size(len(piece.signature))
                self._thinking[index][1].append(piece.signature)

    def _close(self, index: int) -> None:
        self._text.flush()
        if index in self._thinking:
            draft, signature = self._thinking.pop(index)
            draft.provider_data = {"type": "thinking", "signature": "".join(signature)}
        elif index in self._calls:
            call, given_at_start = self._calls.pop(index)
            if given_at_start and not call.fragments:
                self.response.add_arguments(call, encode(given_at_start).decode())

    def _count(self, usage: JsonObject | None) -> None:
        """Counts are running totals, and `input_tokens` leaves out what the cache held or took."""
        if not usage:
            return
        self._counts |= {path: number for path in _COUNTS if (number := count(usage, path)) is not None}
        uncached, read, written, completion, thinking = map(self._counts.get, _COUNTS)
        prompt, completion = (uncached or 0) + (read or 0) + (written or 0), completion or 0
        self.response.usage = TokenUsage(prompt, completion, prompt + completion, read, written, thinking)
