"""Anthropic's Messages API."""

from collections.abc import Iterator, Sequence, Set
from itertools import groupby
from typing import Any

import msgspec

from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.messages import AssistantMessage, Message, ReasoningPart, ToolCallPart, ToolMessage
from turngate.protocol.parts import Content, ImagePart, as_parts
from turngate.protocol.provider_apis import PROVIDER_APIS
from turngate.runtime.providers.base import Endpoint, ModelRequest, count
from turngate.runtime.providers.errors import provider_error
from turngate.runtime.providers.response import DraftCall, DraftText, ResponseBuilder
from turngate.runtime.providers.sanitize import safe_name
from turngate.runtime.providers.sse import decode_event

API_VERSION = "2023-06-01"
DEFAULT_MAX_TOKENS = 8192
"""The API has no default of its own."""

QUIRKS = ("signature",)
"""A refusal with this word means that the reasoning was signed by another provider; it is then left out."""
LASTING_QUIRKS = ()

_THINKING_TYPES = ("thinking", "redacted_thinking")
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def url(endpoint: Endpoint) -> str:
    return f"{PROVIDER_APIS[endpoint.api].versioned_url(endpoint.base_url)}/messages"


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"anthropic-version": API_VERSION} | ({"x-api-key": endpoint.api_key} if endpoint.api_key else {})


def body(endpoint: Endpoint, request: ModelRequest, quirks: Set[str]) -> JsonObject:
    system, *conversation = request.messages
    turns = [turn for turn in _turns(conversation, thinking="signature" not in quirks) if turn[1]]
    messages = [
        {"role": role, "content": [block for _, blocks in run for block in blocks]}
        for role, run in groupby(turns, key=lambda turn: turn[0])
    ]
    result: JsonObject = {
        "model": endpoint.model,
        "max_tokens": endpoint.max_output_tokens or DEFAULT_MAX_TOKENS,
        "system": system.content,
        "messages": messages,
        "stream": True,
    }
    if endpoint.reasoning_effort:
        result["output_config"] = {"effort": endpoint.reasoning_effort}
    if request.tools:
        result["tools"] = [_tool(spec["function"]) for spec in request.tools]
    return result


def _tool(function: JsonObject) -> JsonObject:
    described = {"description": function["description"]} if function["description"] else {}
    schema = {"type": "object", **function["parameters"]}
    return {"name": function["name"], **described, "input_schema": schema}


def _turns(messages: Sequence[Message], *, thinking: bool) -> Iterator[tuple[str, list[JsonObject]]]:
    # Call ids must be plain and unique in the whole conversation, which other providers' need not be.
    ids: dict[str, str] = {}
    used: set[str] = set()
    for message in messages:
        if isinstance(message, AssistantMessage):
            for call in message.tool_calls:
                use_id = safe_name(call.id)
                while use_id in used:
                    use_id = f"{use_id}_{len(used)}"
                used.add(use_id)
                ids[call.id] = use_id
            yield "assistant", _answer_blocks(message, ids, thinking=thinking)
        elif isinstance(message, ToolMessage):
            result: JsonObject = {"type": "tool_result", "tool_use_id": ids[message.tool_call_id]}
            if blocks := _blocks(message.content):
                result["content"] = blocks
            if message.is_error:
                result["is_error"] = True
            yield "user", [result]
        else:
            yield "user", _blocks(message.content)


def _answer_blocks(message: AssistantMessage, ids: dict[str, str], *, thinking: bool) -> list[JsonObject]:
    """Signed reasoning goes back in the place where it came. The API refuses an answer with nothing else."""
    blocks: list[JsonObject] = []
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            blocks.append(
                {"type": "tool_use", "id": ids[part.id], "name": part.name, "input": part.parse_arguments()}
            )
        elif not isinstance(part, ReasoningPart):
            blocks += _blocks(part.text)
        elif thinking and (signed := part.provider_data) and signed.get("type") in _THINKING_TYPES:
            blocks.append({**signed, "thinking": part.text} if signed["type"] == "thinking" else signed)
    return [] if all(block["type"] in _THINKING_TYPES for block in blocks) else blocks


def _blocks(content: Content) -> list[JsonObject]:
    """The API refuses blank text blocks."""
    blocks: list[JsonObject] = []
    for part in as_parts(content):
        if isinstance(part, ImagePart):
            source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
            blocks.append({"type": "image", "source": source})
        elif part.text.strip():
            blocks.append({"type": "text", "text": part.text})
    return blocks


class _Piece(msgspec.Struct):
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


class _Start(msgspec.Struct):
    usage: JsonObject | None = None


class _Event(msgspec.Struct):
    type: str = ""
    index: int = 0
    delta: _Piece | None = None
    content_block: _Piece | None = None
    message: _Start | str | None = None
    usage: JsonObject | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_Event)


class Reader:
    def __init__(self, response: ResponseBuilder) -> None:
        self._response = response
        self._calls: dict[int, tuple[DraftCall, Any]] = {}
        self._thinking: dict[int, tuple[DraftText, list[str]]] = {}
        """Each open thinking block, with the pieces of its signature."""
        self._counts: dict[str, int] = {}

    def feed(self, data: bytes) -> bool:
        event = decode_event(_EVENT, data)
        if event.type == "content_block_delta" and event.delta:
            self._add(event.index, event.delta)
        elif event.type == "content_block_start" and event.content_block:
            self._open(event.index, event.content_block)
        elif event.type == "content_block_stop":
            self._close(event.index)
        elif event.type == "message_start" and isinstance(event.message, _Start):
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            if event.delta and (reason := event.delta.stop_reason):
                self._response.finish_reason = _FINISH_REASONS.get(reason, reason)
        elif event.error or event.type == "error":
            raise provider_error(event.error or data.decode(errors="replace"))
        return event.type == "message_stop"

    def _open(self, index: int, block: _Piece) -> None:
        if block.type == "tool_use":
            call = self._response.add_call(block.id)
            self._calls[index] = call, block.input
            self._response.name_call(call, block.name or "")
        elif block.type == "text":
            self._response.begin_text()
        elif block.type == "thinking":
            self._thinking[index] = self._response.begin_reasoning(), []
        elif block.type == "redacted_thinking":
            self._response.count_size(len(block.data or ""))
            self._response.begin_reasoning().provider_data = {"type": block.type, "data": block.data}
        self._add(index, block)

    def _add(self, index: int, piece: _Piece) -> None:
        if piece.text:
            self._response.add_text(piece.text)
        elif piece.partial_json and index in self._calls:
            self._response.add_arguments(self._calls[index][0], piece.partial_json)
        elif index in self._thinking:
            if piece.thinking:
                self._response.add_reasoning(piece.thinking)
            if piece.signature:
                self._response.count_size(len(piece.signature))
                self._thinking[index][1].append(piece.signature)

    def _close(self, index: int) -> None:
        if index in self._thinking:
            draft, signature = self._thinking.pop(index)
            draft.provider_data = {"type": "thinking", "signature": "".join(signature)}
        elif index in self._calls:
            call, given_at_start = self._calls.pop(index)
            if given_at_start and not call.fragments:
                self._response.add_arguments(call, encode(given_at_start).decode())

    def _count(self, usage: JsonObject | None) -> None:
        """Counts are running totals, and `input_tokens` leaves out what the cache held or took."""
        if not usage:
            return
        counts = self._counts
        counts |= {key: number for key, value in usage.items() if (number := count(value)) is not None}
        read, written = counts.get("cache_read_input_tokens"), counts.get("cache_creation_input_tokens")
        prompt = counts.get("input_tokens", 0) + (read or 0) + (written or 0)
        completion = counts.get("output_tokens", 0)
        self._response.usage = TokenUsage(prompt, completion, prompt + completion, read, written)
