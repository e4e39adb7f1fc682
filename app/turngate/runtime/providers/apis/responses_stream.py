"""Reads an answer from OpenAI's Responses API."""

from typing import Any

import msgspec

from turngate.protocol.events import TokenUsage
from turngate.protocol.jsonio import JsonObject
from turngate.runtime.providers.apis.think_tags import ThinkTags
from turngate.runtime.providers.base import count, present
from turngate.runtime.providers.errors import provider_error
from turngate.runtime.providers.response import DraftCall, DraftText, ResponseBuilder
from turngate.runtime.providers.sse import EventReader

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
REASONING_DELTAS = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)


class _Text(msgspec.Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(msgspec.Struct):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    content: list[_Text] | None = None
    summary: list[_Text] | None = None
    encrypted_content: str | None = None
    phase: str | None = None


class _Response(msgspec.Struct, gc=False):
    status: str | int | None = None
    output: list[_Item] | None = None
    incomplete_details: JsonObject | None = None
    usage: JsonObject | None = None
    error: Any = None


class _Event(_Response, gc=False):
    """It has a response's fields too, for a server that answers all at once."""

    type: str = ""
    delta: Any = None
    output_index: int | None = None
    item_id: str | None = None
    summary_index: int = 0
    item: _Item | None = None
    response: _Response | None = None
    message: Any = None
    code: Any = None
    param: Any = None


class Reader(EventReader[_Event]):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self, response: ResponseBuilder) -> None:
        super().__init__(response)
        self._text = ThinkTags(response)
        self._drafts: dict[int | str | None, DraftText | DraftCall] = {}
        """Each item under its index and its ids. Some servers send no index, and some change the ids."""
        self._streamed = False
        """Whether any text came in deltas. If none did, it is taken from the finished items."""

    def read(self, event: _Event) -> bool:
        kind, delta = event.type, event.delta
        if delta and isinstance(delta, str):
            if kind == "response.output_text.delta":
                self._streamed = True
                self._text.add(delta)
            else:
                self._add(event, delta)
        elif event.item and kind == "response.output_item.added":
            self._open(event.output_index, event.item)
        elif event.item and kind == "response.output_item.done":
            self._close(event.output_index, event.item)
        elif kind == "response.reasoning_summary_part.added" and event.summary_index:
            self.response.add_reasoning("\n\n")
        elif kind in _ENDINGS or event.output is not None:
            self._end(event.response or event)
            return True
        elif event.error or kind == "error":
            fields = present(error=event.error, message=event.message, code=event.code, param=event.param)
            raise provider_error(fields)
        return False

    def flush(self) -> None:
        self._text.flush()

    def _add(self, event: _Event, delta: str) -> None:
        if event.type in REASONING_DELTAS:
            self.response.add_reasoning(delta)
        elif event.type == "response.refusal.delta":
            self._streamed = True
            self.response.add_refusal(delta)
        elif event.type == "response.function_call_arguments.delta":
            call = self._find(event.output_index, event.item_id)
            if isinstance(call, DraftCall):
                self.response.add_arguments(call, delta)

    def _find(self, *keys: int | str | None) -> DraftText | DraftCall | None:
        return next((self._drafts[key] for key in keys if key is not None and key in self._drafts), None)

    def _open(self, index: int | None, item: _Item) -> DraftText | DraftCall | None:
        self._text.flush()
        draft: DraftText | DraftCall
        if item.type == "function_call":
            draft = self.response.add_call(item.call_id)
            self.response.name_call(draft, item.name or "")
        elif item.type == "reasoning":
            draft = self.response.begin_reasoning()
        elif item.type == "message":
            draft = self.response.begin_text()
        else:
            return None
        self._drafts |= dict.fromkeys((index, item.id, item.call_id), draft)
        return draft

    def _close(self, index: int | None, item: _Item) -> None:
        """Take from a finished item what its deltas did not bring."""
        draft = self._find(index, item.id, item.call_id) or self._open(index, item)
        if draft is None:
            return
        data = present(item_id=item.id, phase=item.phase)
        if isinstance(draft, DraftCall):
            whole, known = item.arguments if isinstance(item.arguments, str) else "", draft.arguments
            if whole != known and whole.startswith(known):
                self.response.add_arguments(draft, whole.removeprefix(known))
        elif item.type == "reasoning":
            texts = [part.text for part in item.summary or item.content or () if part.text]
            if texts and not draft.fragments:
                self.response.add_reasoning("\n\n".join(texts))
            self.response.count_size(len(item.encrypted_content or ""))
            encrypted = present(encrypted_content=item.encrypted_content or None)
            data = {"type": "reasoning", **data, **encrypted} if encrypted or item.content else {}
        elif not (self._streamed or draft.fragments):
            for part in item.content or ():
                if part.refusal:
                    self.response.add_refusal(part.refusal)
                elif part.text:
                    self._text.add(part.text)
        draft.provider_data = data or None

    def _end(self, whole: _Response) -> None:
        if usage := whole.usage:
            self.response.usage = TokenUsage(
                count(usage, "input_tokens"),
                count(usage, "output_tokens"),
                count(usage, "total_tokens"),
                count(usage, "input_tokens_details.cached_tokens"),
                count(usage, "input_tokens_details.cache_write_tokens"),
                count(usage, "output_tokens_details.reasoning_tokens"),
            )
        if whole.error or whole.status == "failed":
            raise provider_error(whole.error or "the response failed")
        if not self._drafts:
            for index, item in enumerate(whole.output or ()):
                self._close(index, item)
        if whole.status == "incomplete":
            reason = str((whole.incomplete_details or {}).get("reason") or "")
            self.response.finish("content_filter" if reason == "content_filter" else "length", reason)
        else:
            self.response.finish("tool_calls" if self.response.calls else "stop")
