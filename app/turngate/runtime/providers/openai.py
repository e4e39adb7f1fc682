"""OpenAI chat completions, as OpenAI and the many servers that resemble it speak them."""

from collections.abc import Sequence, Set
from typing import Any

import msgspec

from turngate.protocol.content import Message, as_parts, text_of
from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.agent.history import user_message
from turngate.runtime.providers.base import Endpoint, ModelRequest, count, stream_error
from turngate.runtime.providers.reply import DraftCall, Reply
from turngate.runtime.providers.sse import decode_event

QUIRKS = ("reasoning_content", "extra_content", "stream_options", "max_completion_tokens", "must alternate")
"""Words in a refusal that tell how this server wants its requests. `body` knows what to do about each."""


def url(endpoint: Endpoint) -> str:
    return f"{endpoint.base_url}/chat/completions"


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}


def body(endpoint: Endpoint, request: ModelRequest, quirks: Set[str]) -> JsonObject:
    messages = _with_images_after_results([_without_refused(m, quirks) for m in request.messages])
    result = request.chat_body(endpoint)
    result["messages"] = _alternating(messages) if "must alternate" in quirks else messages
    result["stream"] = True
    if "stream_options" not in quirks:
        result["stream_options"] = {"include_usage": True}
    if "max_completion_tokens" in quirks and "max_tokens" in result:
        result["max_completion_tokens"] = result.pop("max_tokens")
    return result


def _without_refused(message: Message, quirks: Set[str]) -> Message:
    if message["role"] != "assistant":
        return message
    kept = {key: value for key, value in message.items() if key != "thinking_blocks" and key not in quirks}
    if "tool_calls" in kept:
        kept["tool_calls"] = [{k: v for k, v in c.items() if k not in quirks} for c in kept["tool_calls"]]
    return kept


def _with_images_after_results(messages: Sequence[Message]) -> list[Message]:
    """Tool messages take only text, so their images go in a user message after the round's last result."""
    result: list[Message] = []
    images: list[JsonObject] = []
    for message in messages:
        if images and message["role"] != "tool":
            result.append(user_message(images))
            images = []
        if message["role"] == "tool" and isinstance(message["content"], list):
            if found := [part for part in message["content"] if part["type"] == "image_url"]:
                images += [{"type": "text", "text": f"From tool call {message['tool_call_id']}:"}, *found]
            message = {**message, "content": text_of(message["content"])}
        result.append(message)
    return [*result, user_message(images)] if images else result


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """For chat templates that refuse two user messages in a row, as a steer or a failed turn leaves."""
    result: list[Message] = []
    for message in messages:
        if result and message["role"] == result[-1]["role"] == "user":
            message = user_message(as_parts(result.pop()["content"]) + as_parts(message["content"]))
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
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._calls = _CallAssembler(reply)

    def feed(self, data: bytes) -> bool:
        if data == b"[DONE]":
            return True
        chunk, reply = decode_event(_CHUNK, data), self._reply
        if chunk.usage:
            reply.usage = _usage(chunk.usage)  # some servers repeat a running total, so the last one counts
        if chunk.choices:
            choice = chunk.choices[0]
            if delta := choice.delta or choice.message:
                self._read(delta)
            reply.finish_reason = choice.finish_reason or reply.finish_reason
        if chunk.error or chunk.object == "error" or reply.finish_reason == "error":
            raise stream_error(chunk.error or chunk.message or "the stream ended with an error")
        return False

    def _read(self, delta: _Delta) -> None:
        if (reasoning := delta.reasoning_content or delta.reasoning) and isinstance(reasoning, str):
            self._reply.add_reasoning(reasoning)
        text = delta.content or delta.refusal
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if isinstance(part.get("text"), str))
        if text:
            self._reply.add_text(text)
        for call in delta.tool_calls or ():
            self._calls.add(call)


class _CallAssembler:
    """Tells calls apart although servers leave out or repeat their `index` and `id`."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._seen: list[tuple[int | None, str | None, DraftCall]] = []
        self._named_again: DraftCall | None = None

    def add(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        name, given = function.name, function.arguments
        fragment = encode(given).decode() if isinstance(given, dict) else given or ""
        call = self._continued(delta, name)
        if call and fragment:
            # Nothing but a second object after a whole one tells a repeated header from a second call.
            if (name or self._named_again is call) and _opens_second_object(call, fragment):
                name, call = call.name, None
            self._named_again = None
        elif call and name and call.name:
            self._named_again = call
        if call is None:
            if not (name or fragment or delta.id):
                return
            call = self._reply.add_call(delta.id)
            self._seen.append((delta.index, delta.id, call))
        if name and not call.name:
            self._reply.name_call(call, name)
        if fragment:
            self._reply.add_arguments(call, fragment)
        call.extra_content = delta.extra_content or call.extra_content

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
