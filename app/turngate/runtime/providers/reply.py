"""A model's answer as it streams in. Each piece is reported at once, and kept for the history."""

import secrets
from dataclasses import dataclass, field

from turngate.protocol import events
from turngate.protocol.content import Message
from turngate.protocol.jsonio import JsonObject
from turngate.runtime.providers.base import ProviderError

MAX_REPLY_CHARACTERS = 8 * 1024 * 1024
MAX_CALLS = 256


@dataclass
class DraftCall:
    id: str
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    extra_content: JsonObject | None = None
    """Gemini's thought signature, which it must be sent again."""

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)


class Reply:
    def __init__(self, emit: events.Emit) -> None:
        self._emit = emit
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._size = 0
        self.calls: list[DraftCall] = []
        self.thinking_blocks: list[JsonObject] = []
        """Anthropic's signed reasoning, which it must be sent again."""
        self.finish_reason: str | None = None
        self.usage: events.TokenUsage | None = None

    @property
    def begun(self) -> bool:
        """Whether the client has seen any of it; after that, a request is never repeated."""
        return bool(self._size or self.calls)

    @property
    def text(self) -> str:
        return "".join(self._text)

    def add_text(self, text: str) -> None:
        self.grow(len(text))
        self._text.append(text)
        self._emit(events.Token(text))

    def add_reasoning(self, text: str) -> None:
        self.grow(len(text))
        self._reasoning.append(text)
        self._emit(events.Reasoning(text))

    def add_call(self, call_id: str | None) -> DraftCall:
        """Begin a call. It gets an id of ours if the provider gave none, or gave one twice."""
        if len(self.calls) >= MAX_CALLS:
            raise ProviderError(f"the model made more than {MAX_CALLS} tool calls in one round")
        if not call_id or any(call.id == call_id for call in self.calls):
            call_id = f"call_{secrets.token_hex(12)}"
        self.calls.append(DraftCall(call_id))
        return self.calls[-1]

    def name_call(self, call: DraftCall, name: str) -> None:
        call.name = name
        self._emit(events.ToolCallStarted(call.id, name))
        if call.fragments:
            self._emit(events.ToolCallArgsDelta(call.id, call.arguments))

    def add_arguments(self, call: DraftCall, fragment: str) -> None:
        self.grow(len(fragment))
        call.fragments.append(fragment)
        if call.name:
            self._emit(events.ToolCallArgsDelta(call.id, fragment))

    def grow(self, characters: int) -> None:
        self._size += characters
        if self._size > MAX_REPLY_CHARACTERS:
            raise ProviderError(f"the model's answer is longer than {MAX_REPLY_CHARACTERS} characters")

    def message(self) -> Message:
        """The finished answer."""
        message: Message = {"role": "assistant", "content": self.text or (None if self.calls else "")}
        if self._reasoning:
            message["reasoning_content"] = "".join(self._reasoning)
        if self.thinking_blocks:
            message["thinking_blocks"] = self.thinking_blocks
        if self.calls:
            message["tool_calls"] = [self._finished(call) for call in self.calls]
        return message

    def _finished(self, call: DraftCall) -> JsonObject:
        arguments = call.arguments
        # No arguments means `{}`, unless the model ran out of tokens before it could write them.
        if not arguments.strip() and not (self.finish_reason == "length" and call is self.calls[-1]):
            arguments = "{}"
        function = {"name": call.name, "arguments": arguments}
        extra = {"extra_content": call.extra_content} if call.extra_content else {}
        return {"id": call.id, "type": "function", "function": function, **extra}
