"""OpenAI chat completions, as OpenAI and the many servers that resemble it speak them."""

import dataclasses
from collections.abc import Sequence, Set
from typing import Any

import msgspec

from turngate.protocol.chat_form import standard_fields
from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.messages import AssistantMessage, Message, ToolMessage, UserMessage
from turngate.protocol.parts import Part, TextPart, as_parts, images_of, text_of
from turngate.runtime.providers.base import Endpoint, ModelRequest, count
from turngate.runtime.providers.errors import provider_error
from turngate.runtime.providers.response import DraftCall, ResponseBuilder
from turngate.runtime.providers.sse import decode_event

QUIRKS = ("reasoning_content", "extra_content", "stream_options", "max_completion_tokens", "must alternate")
"""Words in a refusal that tell how this server wants its requests. `body` knows what to do about each."""
LASTING_QUIRKS = QUIRKS

_PROVIDER_FIELDS = ("extra_content",)
"""The provider data that goes back on a message or a call. `extra_content` is Gemini's thought signature."""


def url(endpoint: Endpoint) -> str:
    return f"{endpoint.base_url}/chat/completions"


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}


def chat_body(endpoint: Endpoint, request: ModelRequest, refused: Set[str] = frozenset()) -> JsonObject:
    """The request in plain chat form, without the message fields that are named in `refused`."""
    result: JsonObject = {
        "model": endpoint.model,
        "messages": [_message(m, refused) for m in request.messages],
    }
    if request.tools:
        result["tools"] = request.tools
    if endpoint.max_output_tokens:
        result["max_tokens"] = endpoint.max_output_tokens
    if endpoint.reasoning_effort:
        result["reasoning_effort"] = endpoint.reasoning_effort
    return result


def body(endpoint: Endpoint, request: ModelRequest, quirks: Set[str]) -> JsonObject:
    messages = _with_images_after_results(request.messages)
    if "must alternate" in quirks:
        messages = _alternating(messages)
    result = chat_body(endpoint, dataclasses.replace(request, messages=messages), quirks)
    result["stream"] = True
    if "stream_options" not in quirks:
        result["stream_options"] = {"include_usage": True}
    if "max_completion_tokens" in quirks and "max_tokens" in result:
        result["max_completion_tokens"] = result.pop("max_tokens")
    return result


def _message(message: Message, refused: Set[str]) -> JsonObject:
    fields = standard_fields(message)
    if isinstance(message, AssistantMessage):
        if "reasoning_content" in refused:
            fields.pop("reasoning_content", None)
        kept = [message.provider_data, *(call.provider_data for call in message.tool_calls)]
        for target, data in zip([fields, *fields.get("tool_calls", ())], kept, strict=True):
            if data:
                target |= {key: data[key] for key in _PROVIDER_FIELDS if key in data and key not in refused}
    return fields


def _with_images_after_results(messages: Sequence[Message]) -> list[Message]:
    """Tool messages take only text, so their images go in a user message after the round's last result."""
    result: list[Message] = []
    images: list[Part] = []
    for message in messages:
        if images and not isinstance(message, ToolMessage):
            result.append(UserMessage(images))
            images = []
        if isinstance(message, ToolMessage) and isinstance(message.content, list):
            if found := images_of(message.content):
                images += [TextPart(f"From tool call {message.tool_call_id}:"), *found]
            message = ToolMessage(message.tool_call_id, text_of(message.content))
        result.append(message)
    return [*result, UserMessage(images)] if images else result


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Some chat templates refuse two user messages in a row, which a steer or a failed turn leaves."""
    result: list[Message] = []
    for message in messages:
        if result and isinstance(message, UserMessage) and isinstance(result[-1], UserMessage):
            message = UserMessage(as_parts(result.pop().content) + as_parts(message.content))
        result.append(message)
    return result


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | JsonObject | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: JsonObject | None = None


class _Delta(msgspec.Struct):
    content: str | list[JsonObject] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    """From a server that answers all at once although it was asked to stream."""
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: JsonObject | None = None
    error: Any = None
    object: str | None = None
    message: Any = None


_CHUNK = msgspec.json.Decoder(_Chunk)


class Reader:
    def __init__(self, response: ResponseBuilder) -> None:
        self._response = response
        self._calls = _CallAssembler(response)

    def feed(self, data: bytes) -> bool:
        if data == b"[DONE]":
            return True
        chunk, response = decode_event(_CHUNK, data), self._response
        if chunk.usage:
            # Some servers repeat a running total, so the last one counts.
            response.usage = _usage(chunk.usage)
        if chunk.choices:
            choice = chunk.choices[0]
            if delta := choice.delta or choice.message:
                self._read(delta)
            response.finish_reason = choice.finish_reason or response.finish_reason
        if chunk.error or chunk.object == "error" or response.finish_reason == "error":
            raise provider_error(chunk.error or chunk.message or "the stream ended with an error")
        return False

    def _read(self, delta: _Delta) -> None:
        if (reasoning := delta.reasoning_content or delta.reasoning) and isinstance(reasoning, str):
            self._response.add_reasoning(reasoning)
        text = delta.content or delta.refusal
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if isinstance(part.get("text"), str))
        if text:
            self._response.add_text(text)
        for call in delta.tool_calls or ():
            self._calls.add(call)


class _CallAssembler:
    """Tells calls apart although servers leave out or repeat their `index` and `id`."""

    def __init__(self, response: ResponseBuilder) -> None:
        self._response = response
        self._seen: list[tuple[int | None, str | None, DraftCall]] = []
        self._named_again: DraftCall | None = None

    def add(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        name, given = function.name, function.arguments
        fragment = encode(given).decode() if isinstance(given, dict) else given or ""
        call = self._continued(delta, name)
        if call and fragment:
            # A repeated name starts a second call only if a second JSON object follows a whole one.
            if (name or self._named_again is call) and _opens_second_object(call, fragment):
                name, call = call.name, None
            self._named_again = None
        elif call and name and call.name:
            self._named_again = call
        if call is None:
            if not (name or fragment or delta.id):
                return
            call = self._response.add_call(delta.id)
            self._seen.append((delta.index, delta.id, call))
        if name and not call.name:
            self._response.name_call(call, name)
        if fragment:
            self._response.add_arguments(call, fragment)
        if delta.extra_content:
            call.provider_data = {"extra_content": delta.extra_content}

    def _continued(self, delta: _CallDelta, name: str | None) -> DraftCall | None:
        candidates = [(id_, call) for index, id_, call in self._seen if delta.index in (None, index)]
        if not candidates:
            return None
        same_id = [entry for entry in candidates if delta.id and entry[0] == delta.id]
        given_id, call = (same_id or candidates)[-1]
        other_id = bool(delta.id and given_id and not same_id)
        return None if name and call.name and (other_id or name != call.name) else call


def _opens_second_object(call: DraftCall, fragment: str) -> bool:
    if not fragment.lstrip().startswith("{"):
        return False
    try:
        msgspec.json.decode(call.arguments, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _usage(usage: JsonObject) -> TokenUsage:
    details = usage.get("prompt_tokens_details")
    details = details if isinstance(details, dict) else {}
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    total = count(usage.get("total_tokens"))
    if total is None and prompt is not None and completion is not None:
        total = prompt + completion
    cached = count(details.get("cached_tokens", usage.get("prompt_cache_hit_tokens")))
    return TokenUsage(prompt, completion, total, cached, count(details.get("cache_write_tokens")))
