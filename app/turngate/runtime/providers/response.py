"""A model's answer as it streams in. Each piece is reported at once, and kept for the history."""

import secrets
from collections.abc import Callable, Collection
from typing import TypeVar

import msgspec

from turngate.protocol import events
from turngate.protocol.conversation.messages import (
    AssistantMessage,
    AssistantPart,
    ReasoningPart,
    ToolCallPart,
)
from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.jsonio import JsonObject, encode, too_deep
from turngate.protocol.tools import advertised_name
from turngate.runtime.providers.errors import ProviderError

T = TypeVar("T")

MAX_ANSWER_CHARACTERS = 8 * 1024 * 1024
MAX_CALLS = 256
MAX_PARTS = 4096
MAX_DATA_DEPTH = 64
MAX_DETAIL_CHARACTERS = 2000

INCOMPLETE_REASONS = ("length", "content_filter")
"""The finish reasons of an answer that is not whole."""
_FINISH_REASONS = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "end", "eos"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "sensitive", "safety", "recitation"), "content_filter"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii", "guardrail_intervened"), "content_filter"),
}


class DraftText(msgspec.Struct):
    kind: type[TextPart | ReasoningPart]
    fragments: list[str] = []
    provider_data: JsonObject | None = None


class DraftCall(msgspec.Struct):
    id: str
    name: str = ""
    fragments: list[str] = []
    provider_data: JsonObject | None = None

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)


class ResponseBuilder:
    """An answer starts with one part for its reasoning and one for its text.

    An API that sends several of either calls `begin_reasoning` or `begin_text` before each.
    Without `emit`, the answer is collected and not reported.
    """

    def __init__(self, emit: events.Emit = lambda event: None) -> None:
        self._emit = emit
        self.tool_names: Collection[str] = ()
        """The tools that the request offers."""
        self.reset()

    def reset(self) -> None:
        """Forget what a failed attempt left."""
        self._reasoning, self._text = DraftText(ReasoningPart), DraftText(TextPart)
        self._parts: list[DraftText | DraftCall] = [self._reasoning, self._text]
        self.size = 0
        self._refusal = ""
        self.calls: list[DraftCall] = []
        self.provider_data: JsonObject | None = None
        self.finish_reason: str | None = None
        """`stop`, `tool_calls`, `length`, `content_filter`, or a word of the provider's own."""
        self.finish_detail: str | None = None
        """The provider's explanation of a `length` or a `content_filter`."""
        self.request_body: JsonObject | None = None
        """What was sent, once it had been adapted to this server."""
        self.usage: events.TokenUsage | None = None

    @property
    def started(self) -> bool:
        """Whether the client has seen any of the answer. After that, the request is never repeated."""
        return bool(self.size or self.calls)

    @property
    def text(self) -> str:
        return self.message().content

    def begin_text(self) -> DraftText:
        self._text = DraftText(TextPart)
        self._add_part(self._text)
        return self._text

    def begin_reasoning(self) -> DraftText:
        self._reasoning = DraftText(ReasoningPart)
        self._add_part(self._reasoning)
        return self._reasoning

    def add_text(self, text: str) -> None:
        self.size += len(text)
        if self.size > MAX_ANSWER_CHARACTERS:
            raise _too_long()
        self._text.fragments.append(text)
        self._emit(events.Token(text))

    def add_reasoning(self, text: str) -> None:
        self.count_size(len(text))
        self._reasoning.fragments.append(text)
        self._emit(events.Reasoning(text))

    def add_refusal(self, text: str) -> None:
        """What a model says in place of an answer. It is shown, and also becomes the finish detail."""
        self._refusal = (self._refusal + text)[:MAX_DETAIL_CHARACTERS]
        self.add_text(text)

    def add_call(self, call_id: str | None) -> DraftCall:
        """Begin a call. It gets an id of ours if the provider gave none, or gave one twice."""
        if len(self.calls) >= MAX_CALLS:
            raise ProviderError(f"the model made more than {MAX_CALLS} tool calls in one round")
        if not call_id or any(call.id == call_id for call in self.calls):
            call_id = f"call_{secrets.token_hex(12)}"
        self.calls.append(DraftCall(call_id))
        self._add_part(self.calls[-1])
        return self.calls[-1]

    def offered_name(self, name: str) -> str:
        """A model often calls a tool by the name in its prompt, without the prefix that we added."""
        if name in self.tool_names or not name:
            return name
        bare = name.removeprefix("functions.")
        meant = [n for n in self.tool_names if n in (bare, advertised_name(bare)) or n.endswith(f"__{bare}")]
        return meant[0] if len(meant) == 1 else name

    def name_call(self, call: DraftCall, name: str) -> None:
        call.name = self.offered_name(name)
        self._emit(events.ToolCallStarted(call.id, call.name))
        if call.fragments:
            self._emit(events.ToolCallArgsDelta(call.id, call.arguments))

    def add_arguments(self, call: DraftCall, fragment: str) -> None:
        self.count_size(len(fragment))
        call.fragments.append(fragment)
        if call.name:
            self._emit(events.ToolCallArgsDelta(call.id, fragment))

    def count_size(self, characters: int) -> None:
        self.size += characters
        if self.size > MAX_ANSWER_CHARACTERS:
            raise _too_long()

    def finish(self, reason: str, detail: str | None = None) -> None:
        """Record why the model stopped, given in any provider's words. No call of a refused answer runs."""
        self.finish_reason = (
            "content_filter" if self._refusal else _FINISH_REASONS.get(reason.lower(), reason)
        )
        if self.finish_reason in INCOMPLETE_REASONS:
            detail = self._refusal or detail or reason
            self.finish_detail = None if detail == self.finish_reason else detail[:MAX_DETAIL_CHARACTERS]
        if self.finish_reason == "content_filter":
            self._parts = [part for part in self._parts if isinstance(part, DraftText)]
            self.calls = []

    def mark_signed_reasoning(self, origin: Callable[[], JsonObject]) -> None:
        drafts = (part for part in self._parts if isinstance(part, DraftText) and part.kind is ReasoningPart)
        if signed := [draft.provider_data for draft in drafts if draft.provider_data]:
            fields = origin()
            for data in signed:
                data.update(fields)

    def message(self) -> AssistantMessage:
        """The answer so far, without its empty parts."""
        parts: list[AssistantPart] = []
        for draft in self._parts:
            if isinstance(draft, DraftCall):
                parts.append(ToolCallPart(draft.id, draft.name, self._arguments(draft), draft.provider_data))
            elif draft.fragments or draft.provider_data:
                parts.append(draft.kind("".join(draft.fragments), draft.provider_data))
        return AssistantMessage(parts, self.provider_data)

    def _add_part(self, draft: DraftText | DraftCall) -> None:
        if len(self._parts) >= MAX_PARTS:
            raise ProviderError(f"the model's answer has more than {MAX_PARTS} parts")
        self._parts.append(draft)

    def _arguments(self, call: DraftCall) -> str:
        """No arguments means `{}`, unless the model ran out of tokens before it could write them."""
        cut_off = self.finish_reason == "length" and call is self.calls[-1]
        return call.arguments if cut_off or call.arguments.strip() else "{}"


def storable(value: T) -> T:
    """A provider's own data is kept in the history, which could not be loaded again if it were too deep."""
    if too_deep(encode(value), MAX_DATA_DEPTH):
        raise ProviderError(f"the answer has data that nests deeper than {MAX_DATA_DEPTH} levels")
    return value


def _too_long() -> ProviderError:
    return ProviderError(f"the model's answer is longer than {MAX_ANSWER_CHARACTERS} characters")
