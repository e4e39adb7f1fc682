"""Reads a chat completion, with the ways in which servers that resemble OpenAI's depart from it."""

from typing import Any

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject, encode, parse
from turngate.runtime.providers.apis.openai_calls import CallAssembler, CallDelta
from turngate.runtime.providers.apis.think_tags import ThinkTags
from turngate.runtime.providers.base import count
from turngate.runtime.providers.errors import ProviderError, provider_error
from turngate.runtime.providers.response import ResponseBuilder, storable
from turngate.runtime.providers.sse import EventReader

_FAILED = ("error", "network_error", "insufficient_system_resource", "abort", "function_call_filter")
"""Finish reasons that mean that the server gave up."""


class _Delta(msgspec.Struct, gc=False):
    content: str | list[JsonObject] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    reasoning_text: str | None = None
    reasoning_details: list[JsonObject] | None = None
    extra_content: JsonObject | None = None
    tool_calls: list[CallDelta] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    """From a server that answers all at once although it was asked to stream."""
    finish_reason: str | None = None
    native_finish_reason: Any = None
    content_filter_results: msgspec.Raw = msgspec.Raw(b"{}")
    usage: JsonObject | None = None
    error: Any = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: JsonObject | None = None
    x_groq: JsonObject | None = None
    error: Any = None
    message: Any = None
    """With `code`, the error of a server that does not wrap it in `error`."""
    code: Any = None


class Reader(EventReader[_Chunk]):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, response: ResponseBuilder) -> None:
        super().__init__(response)
        self._calls = CallAssembler(response)
        self._text = ThinkTags(response)
        self._details: list[tuple[JsonObject, list[str]]] = []
        """OpenRouter's `reasoning_details`, each with the pieces of its text."""

    def read(self, chunk: _Chunk) -> bool:
        if chunk.usage:
            # Some servers repeat a running total, so the last one counts.
            self.response.usage = _usage(chunk.usage)
        if chunk.choices:
            choice = chunk.choices[0]
            if delta := choice.delta or choice.message:
                if delta.reasoning_content or delta.reasoning or delta.reasoning_text:
                    self._add_reasoning(delta.reasoning_content or delta.reasoning or delta.reasoning_text)
                if text := delta.content:
                    self._text.add(text) if isinstance(text, str) else self._add_parts(text)
                if delta.tool_calls or delta.refusal or delta.reasoning_details or delta.extra_content:
                    self._read_rest(delta)
            if choice.finish_reason or choice.error:
                self._end(choice, chunk)
        if chunk.error or chunk.x_groq or chunk.message:
            self._read_extensions(chunk)
        return False

    def flush(self) -> None:
        self._text.flush()
        self._calls.flush()
        if self._details:
            whole = [d | {_text_key(d): "".join(pieces)} if pieces else d for d, pieces in self._details]
            self._keep("reasoning_details", whole)

    def _add_reasoning(self, text: Any) -> None:
        if isinstance(text, str):
            self.response.add_reasoning(text)

    def _add_parts(self, parts: list[JsonObject]) -> None:
        """Mistral sends its reasoning as `thinking` parts, each of which holds text parts."""
        for part in parts:
            thinking = part.get("thinking")
            for piece in thinking if isinstance(thinking, list) else [thinking]:
                self._add_reasoning((piece.get("text") if isinstance(piece, dict) else piece) or None)
            if isinstance(text := part.get("text"), str) and text:
                self._text.add(text)

    def _read_rest(self, delta: _Delta) -> None:
        if delta.refusal:
            self.response.add_refusal(delta.refusal)
        if delta.extra_content:
            self._keep("extra_content", delta.extra_content)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        for call in delta.tool_calls or ():
            self._text.flush()
            self._calls.add(call)

    def _add_detail(self, detail: JsonObject) -> None:
        """A detail's text comes in pieces, and the signature of the whole comes with the last."""
        self.response.count_size(len(encode(detail)))
        last = self._details[-1][0] if self._details else {}
        continues = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and continues) or last.get("signature") or "data" in detail:
            self._details.append((dict(detail), []))
        merged, pieces = self._details[-1]
        merged |= {key: value for key, value in detail.items() if value}
        if isinstance(piece := detail.get(_text_key(detail)), str):
            pieces.append(piece)

    def _keep(self, key: str, value: Any) -> None:
        self.response.provider_data = {**(self.response.provider_data or {}), key: storable(value)}

    def _end(self, choice: _Choice, chunk: _Chunk) -> None:
        if choice.usage:
            self.response.usage = _usage(choice.usage)
        if error := choice.error or chunk.error:
            raise provider_error(error)
        reason, _, explanation = (choice.finish_reason or "").partition(":")  # Gemini adds one.
        if reason in _FAILED:
            raise ProviderError(f"the stream ended with an error ({choice.finish_reason})", "transient")
        native = choice.native_finish_reason
        detail = explanation.strip() or _filtered(choice) or (native if isinstance(native, str) else None)
        self.response.finish(reason, detail)

    def _read_extensions(self, chunk: _Chunk) -> None:
        groq = chunk.x_groq or {}
        if isinstance(groq.get("usage"), dict):
            self.response.usage = _usage(groq["usage"])
        if groq.get("error"):
            raise provider_error({"message": groq["error"], "code": "unavailable"})
        if chunk.error or (chunk.message and not chunk.choices):
            raise provider_error({"error": chunk.error, "message": chunk.message, "code": chunk.code})


def _text_key(detail: JsonObject) -> str:
    return "summary" if "summary" in detail else "text"


def _filtered(choice: _Choice) -> str:
    """The categories for which Azure stopped the answer."""
    try:
        results = parse(bytes(choice.content_filter_results))
    except TurngateError:
        return ""
    categories = results.items() if isinstance(results, dict) else ()
    return ", ".join(
        name for name, result in categories if isinstance(result, dict) and result.get("filtered")
    )


def _usage(usage: JsonObject) -> TokenUsage:
    prompt, completion, total = (count(usage, f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
    reasoning = count(usage, "completion_tokens_details.reasoning_tokens", "reasoning_tokens")
    if prompt is not None and completion is not None:
        total = prompt + completion if total is None else total
        # xAI and Gemini count the reasoning in the total, and leave it out of the completion.
        if (uncounted := total - prompt - completion) > 0:
            completion, reasoning = completion + uncounted, reasoning or uncounted
    cached = count(
        usage,
        "prompt_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cached_tokens",
        "num_cached_tokens",
    )
    written = count(usage, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    return TokenUsage(prompt, completion, total, cached, written, reasoning)
