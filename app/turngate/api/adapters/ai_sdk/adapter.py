"""The AI SDK's UI message stream. A turn is one assistant message, which has the turn's id."""

from collections.abc import Mapping
from typing import Any, ClassVar

from turngate.api.adapters.ai_sdk.content import input_parts, output_details, output_to_content, shown_output
from turngate.api.adapters.base import (
    TOO_LARGE,
    Adapter,
    is_trimmed,
    page_declaration,
    read_decision,
    split_prompts,
)
from turngate.api.adapters.request_models import ChatMessage, ChatPart, ChatRequest
from turngate.api.adapters.sse_events import DONE, ai_sdk_failure
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.conversation.transcript import LoggedCall, StreamedText, TextKind, ToolOutput
from turngate.protocol.edits import same_arguments
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import turn_id_in
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.log_events import RequestAnswer, TurnCompleted
from turngate.sessions.commands.posted_messages import Post


class AiSdkAdapter(Adapter):
    name = "ai-sdk"
    headers: ClassVar[Mapping[str, str]] = {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, request: ChatRequest | None = None) -> None:
        """With no request it replays a turn."""
        super().__init__()
        if request:
            self._read(request)
        answers = [message for message in request.messages if message.role == "assistant"] if request else []
        parts = answers[-1].parts if answers else []
        self._posted = {part.tool_call_id: part for part in parts if part.tool_call_id}
        # A response that starts no turn adds to the answer that the client holds, and skips what that has.
        self._held = {} if self.post else self._posted
        self._held_text = {
            kind: "" if self.post else "".join(part.text or "" for part in parts if part.type == kind)
            for kind in ("text", "reasoning")
        }
        self._shown: set[str] = set()
        self._round = -1
        self._in_step = False
        self._step_has_calls = False
        self._block: tuple[TextKind, str] | None = None
        self._blocks = 0

    def _read(self, request: ChatRequest) -> None:
        self.anchor_id, self.context = request.messages[-1].id, request.context
        if isinstance(request.system, str) and request.system.strip():
            self.context = "\n\n".join(filter(None, [request.system, request.context]))
        if isinstance(request.tools, dict):
            self.tools = [
                page_declaration(name, tool.description, tool.parameters, tool.model_extra or {})
                for name, tool in request.tools.items()
            ]
        regenerate = request.trigger == "regenerate-message"
        if request.messages[-1].role != "user":
            if regenerate:
                raise TurngateError(
                    "invalid_request", "messages: only an answer to a user can be regenerated"
                )
            return
        messages = [message for message in request.messages if not _is_placeholder(message)]
        earlier, prompts = split_prompts(messages, lambda m: m.role == "user", lambda m: input_parts(m.parts))
        self.post = Post(self.name, prompts, [message.id for message in earlier], self.context, regenerate)

    def output_details(self, call: LoggedCall) -> JsonObject | None:
        part = self._posted[call.id]
        return output_details(part.output) if part.state == "output-available" else None

    def posted_output(self, call: LoggedCall) -> ToolOutput | None:
        part = self._posted.get(call.id)
        if part is None or not _has_output(part):
            return None
        if is_trimmed([part.output, part.error_text]):
            return TOO_LARGE
        if part.state == "output-available":
            return ToolOutput(output_to_content(part.output), False)
        return ToolOutput(part.error_text or "the tool failed", True)

    def posted_decision(self, call: LoggedCall) -> RequestAnswer | None:
        part = self._posted.get(call.id)
        if not (part and part.approval and part.approval.id == call.request_id):
            return None
        if part.approval.approved:
            if is_trimmed(part.input):
                raise TurngateError("too_large", "messages: the approved call's input is too large")
            edited = part.input is not None and not same_arguments(part.input, call.args)
            return read_decision("allow_once", part.input if edited else None, part.approval.reason)
        return None if part.approval.approved is None else read_decision("deny", reason=part.approval.reason)

    async def start(self, turn: TurnReducer | None) -> None:
        fields: JsonObject = {"messageId": turn.turn_id} if turn else {}
        if turn and turn.origin:  # The stream has no message for an input, so the answer carries the note.
            fields["messageMetadata"] = {"applicationNote": text_of(turn.input)}
        self._emit("start", **fields)

    def on_text(self, part: StreamedText) -> None:
        text, held = part.take(), self._held_text[part.kind]
        if common := min(len(text), len(held)):
            if text[:common] != held[:common]:
                raise TurngateError("bad_cursor", "the posted message differs from the session's; resume it")
            text, self._held_text[part.kind] = text[common:], held[common:]
            self._enter_step(part.round, held=True)
        if text:
            self._enter_step(part.round)
            self._emit(f"{part.kind}-delta", id=self._open_block(part.kind), delta=text)

    def on_call(self, call: LoggedCall) -> None:
        if held := self._held.get(call.id):
            self._enter_step(call.round, held=True)
            self._step_has_calls |= call.round == self._round
        if call.output is None or (held and _has_output(held)):
            return
        # The client would never post again if a denied call were still marked as its own to run.
        if not self._holds(call) or call.denied:
            self._show(call)
        ran = {"toolCallId": call.id, "providerExecuted": True}
        if call.denied and held and held.approval and held.approval.approved is False:
            self._emit("tool-output-denied", toolCallId=call.id)
        elif call.output.is_error:
            self._emit("tool-output-error", **ran, errorText=text_of(call.output.content))
        else:
            self._emit("tool-output-available", **ran, output=shown_output(call))

    def on_running_elsewhere(self, call: LoggedCall) -> None:
        if not self._holds(call):
            self._show(call)

    def request_calls(self, calls: list[LoggedCall]) -> None:
        for call in calls:
            undo = {"providerExecuted": False} if call.id in self._shown or call.id in self._held else {}
            self._emit_call("tool-input-available", call, input=call.args, **undo)
        self._end("finish", finishReason="tool-calls")

    def await_results(self, calls: list[LoggedCall]) -> None:
        for call in calls:
            if call.id not in self._held:  # `tool-input-available` would make the client run it again.
                self._emit_input(call)
        self._end("finish", finishReason="tool-calls")

    def request_approvals(self, calls: list[LoggedCall]) -> None:
        for call in calls:  # `tool-input-available` would make the client run the call now.
            self._emit_input(call)
            self._emit("tool-approval-request", approvalId=call.request_id, toolCallId=call.id)
        self._end("finish", finishReason="tool-calls")

    def finish(self, ending: TurnCompleted | None) -> None:
        # The client posts again whenever its last step holds finished calls, so add an empty step.
        if self._step_has_calls:
            self._enter_step(self._round + 1)
            self._open_block("text")
        if ending is None:
            self._end("finish", finishReason="stop")
        elif ending.stop_reason == "interrupted":
            self._end("abort")
        else:
            reason, detail = ending.finish_reason or "other", ending.finish_detail
            metadata = {"messageMetadata": {"finishDetail": detail}} if detail else {}
            self._end("finish", finishReason=reason.replace("_", "-"), **metadata)

    def fail(self, message: str, code: str) -> None:
        self._close_step()
        self._buffer.append(ai_sdk_failure(message))

    def _holds(self, call: LoggedCall) -> bool:
        """Whether the client has the call with the arguments that it now has."""
        held = self._held.get(call.id)
        return held is not None and (held.input is None or same_arguments(held.input, call.args))

    def _show(self, call: LoggedCall) -> None:
        """Show a call that the client must not run."""
        if call.id not in self._shown:
            self._shown.add(call.id)
            self._emit_call("tool-input-available", call, input=call.args, providerExecuted=True)

    def _emit_input(self, call: LoggedCall) -> None:
        self._emit_call("tool-input-start", call)
        self._emit("tool-input-delta", toolCallId=call.id, inputTextDelta=encode(call.args).decode())

    def _emit_call(self, kind: str, call: LoggedCall, **fields: Any) -> None:
        self._close_block()
        self._enter_step(call.round)
        self._step_has_calls = True
        self._emit(kind, toolCallId=call.id, toolName=call.name, **fields)

    def _enter_step(self, round: int, *, held: bool = False) -> None:
        """Move on to a round's step. With `held`, the client already has the start of that step."""
        if round > self._round:
            self._round, self._step_has_calls = round, False
            if not held:
                self._close_step()
                self._in_step = True
                self._emit("start-step")

    def _open_block(self, kind: TextKind) -> str:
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
        self._buffer.append(DONE)


def _is_placeholder(message: ChatMessage) -> bool:
    """An application's own instructions, or the empty answer that it shows for a refused message."""
    return (
        message.role != "user"
        and not turn_id_in(message.id)
        and (message.role == "system" or not message.parts)
    )


def _has_output(part: ChatPart) -> bool:
    return part.state in ("output-available", "output-error", "output-denied") and not part.preliminary
