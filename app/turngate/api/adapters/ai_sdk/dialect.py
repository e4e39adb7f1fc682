"""The AI SDK's UI message stream. A turn is one assistant message, which has the turn's id."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from turngate.api.adapters.bodies import ChatMessage, ChatPart
from turngate.api.adapters.dialect import Dialect, Prompt, image_part, media_type, user_content
from turngate.api.adapters.events import DONE, ai_sdk_failure
from turngate.api.adapters.view import Kind, TextPart, ToolCallPart, TurnView
from turngate.protocol.content import Content, text_of
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode, parse
from turngate.sessions.machine.calls import Decision
from turngate.sessions.machine.records import Answer


class AiSdk(Dialect):
    name = "ai-sdk"
    headers: ClassVar[Mapping[str, str]] = {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, messages: Sequence[ChatMessage] = (), context: str | None = None) -> None:
        """With no messages it replays the running turn."""
        super().__init__()
        answers = [message for message in messages[-2:] if message.role == "assistant"]
        parts = answers[-1].parts if answers else []
        self._posted = {part.tool_call_id: part for part in parts if part.tool_call_id}
        if messages:
            self.anchor = messages[-1].id
        if messages and messages[-1].role == "user":
            self.prompt = Prompt(messages[-1].id, user_content(_input(messages[-1].parts)), context)
            parts = []
        # A continuation adds to the message that the client holds, so it leaves out what is in there.
        self._held_text = {
            kind: "".join(part.text or "" for part in parts if part.type == kind)
            for kind in ("text", "reasoning")
        }
        self._held = {part.tool_call_id: part for part in parts if part.tool_call_id}
        self._shown: set[str] = set()
        self._round = -1
        self._in_step = False
        self._step_has_calls = False
        self._block: tuple[Kind, str] | None = None
        self._blocks = 0

    def result(self, use: ToolCallPart) -> Answer | None:
        part = self._posted.get(use.id)
        if part is None or not _has_output(part):
            return None
        if part.state == "output-available":
            return Answer(_content(part.output), False)
        return Answer(part.error_text or "the tool failed", True)

    def decision(self, use: ToolCallPart) -> Decision | None:
        approval = part.approval if (part := self._posted.get(use.id)) else None
        if approval is None or approval.id != use.request_id or approval.approved is None:
            return None
        return "allow_once" if approval.approved else "deny"

    async def begin(self, view: TurnView | None) -> None:
        self._emit("start", **({"messageId": view.turn_id} if view else {}))

    def say(self, said: TextPart) -> None:
        text, held = said.read(), self._held_text[said.kind]
        if common := min(len(text), len(held)):
            if text[:common] != held[:common]:
                raise TurngateError("bad_cursor", "the posted message differs from the session's; resume it")
            text, self._held_text[said.kind] = text[common:], held[common:]
            self._step(said.round, held=True)
        if text:
            self._step(said.round)
            self._emit(f"{said.kind}-delta", id=self._open_block(said.kind), delta=text)

    def update(self, use: ToolCallPart) -> None:
        if held := self._held.get(use.id):
            self._step(use.round, held=True)
            self._step_has_calls |= use.round == self._round
        if use.result is None or (held and _has_output(held)):
            return
        if held is None or use.denied:  # a denied call of the client's own would keep it from posting
            self._show(use)
        ran = {"toolCallId": use.id, "providerExecuted": True}
        if use.denied and held and held.approval and held.approval.approved is False:
            self._emit("tool-output-denied", toolCallId=use.id)
        elif use.result.is_error:
            self._emit("tool-output-error", **ran, errorText=text_of(use.result.content))
        else:
            self._emit("tool-output-available", **ran, output=_output(use.result.content))

    def elsewhere(self, use: ToolCallPart) -> None:
        if use.id not in self._held:
            self._show(use)

    def hand_over(self, uses: list[ToolCallPart]) -> None:
        for use in uses:
            undo = {"providerExecuted": False} if use.id in self._shown or use.id in self._held else {}
            self._call("tool-input-available", use, input=use.args, **undo)
        self._end("finish", finishReason="tool-calls")

    def ask(self, uses: list[ToolCallPart]) -> None:
        for use in uses:  # `tool-input-available` would have the client run it now
            self._call("tool-input-start", use)
            self._emit("tool-input-delta", toolCallId=use.id, inputTextDelta=encode(use.args).decode())
            self._emit("tool-approval-request", approvalId=use.request_id, toolCallId=use.id)
        self._end("finish", finishReason="tool-calls")

    def finish(self, ending: JsonObject | None) -> None:
        if self._step_has_calls:  # a client posts again for as long as its last step has finished calls
            self._step(self._round + 1)
            self._open_block("text")
        if ending and ending["stopReason"] == "interrupted":
            self._end("abort")
        else:
            self._end("finish", finishReason="stop")

    def fail(self, message: str, code: str) -> None:
        self._close_step()
        self._out.append(ai_sdk_failure(message))

    def _show(self, use: ToolCallPart) -> None:
        """As a call that is not the client's to run."""
        if use.id not in self._shown:
            self._shown.add(use.id)
            self._call("tool-input-available", use, input=use.args, providerExecuted=True)

    def _call(self, kind: str, use: ToolCallPart, **fields: Any) -> None:
        self._close_block()
        self._step(use.round)
        self._step_has_calls = True
        self._emit(kind, toolCallId=use.id, toolName=use.name, **fields)

    def _step(self, round: int, *, held: bool = False) -> None:
        if round > self._round:
            self._round, self._step_has_calls = round, False
            if not held:
                self._close_step()
                self._in_step = True
                self._emit("start-step")

    def _open_block(self, kind: Kind) -> str:
        if self._block is None or self._block[0] != kind:
            self._close_block()
            self._blocks += 1
            self._block = (kind, f"{self._round}.{self._blocks}")
            self._emit(f"{kind}-start", id=self._block[1])
        return self._block[1]

    def _close_block(self) -> None:
        if self._block:
            self._emit(f"{self._block[0]}-end", id=self._block[1])
        self._block = None

    def _close_step(self) -> None:
        self._close_block()
        if self._in_step:
            self._emit("finish-step")
        self._in_step = False

    def _end(self, kind: str, **fields: Any) -> None:
        self._close_step()
        self._emit(kind, **fields)
        self._out.append(DONE)


def _has_output(part: ChatPart) -> bool:
    return part.state in ("output-available", "output-error", "output-denied") and not part.preliminary


def _input(parts: list[ChatPart]) -> list[JsonObject]:
    """Data parts are the application's own, and the SDK does not show them to a model either."""
    return [
        image_part(part.url) if part.type == "file" else {"type": part.type, "text": part.text}
        for part in parts
        if not part.type.startswith("data-")
    ]


def _content(output: Any) -> Content:
    """A tool's output for the model: text as it is, parts with an image as parts, and the rest as JSON."""
    if isinstance(output, str):
        return output
    if isinstance(output, list):
        parts = [part for part in map(_output_part, output) if part]
        if len(parts) == len(output) and any(part["type"] == "image_url" for part in parts):
            return parts
    return encode(output).decode()


def _output_part(value: Any) -> JsonObject | None:
    match value:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "file", "url": str(url)} if url.startswith("data:image/"):
            return image_part(url)
    return None


def _output(content: Content) -> Any:
    """The reverse of `_content`."""
    if isinstance(content, list):
        return [part if part["type"] == "text" else _file(part["image_url"]["url"]) for part in content]
    if content.startswith(("{", "[")):
        with contextlib.suppress(TurngateError):
            return parse(content.encode())
    return content


def _file(url: str) -> JsonObject:
    return {"type": "file", "mediaType": media_type(url), "url": url}
