"""One task in one process, reported as plain text, as one JSON result or as stream-json records."""

import asyncio
import contextlib
import time
from typing import get_args

import msgspec

from turngate.protocol import events
from turngate.protocol.conversation.content import check_content
from turngate.protocol.conversation.messages import Message, UserMessage
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode_line, parse
from turngate.rpc.lines import Oversized
from turngate.runtime.agent.outcome import FailureKind, TurnOutcome
from turngate.runtime.agent.requests import PermissionReply, ToolReply
from turngate.runtime.agent.session import AgentSession, RuntimeContext
from turngate.runtime.agent.turn import AgentTurn
from turngate.runtime.transports.jan import stream_records as records
from turngate.runtime.transports.jan.records import (
    INPUT_CONTENT_PARTS,
    MAX_ECHO_BYTES,
    PROTOCOL_VERSION,
    host_tool_specs,
    tool_names,
)
from turngate.runtime.transports.stdio import StdoutWriter, input_lines

STEP_LIMIT_CODE = "max_turns"

_ERROR_CODES: dict[FailureKind, str] = {
    "provider": "upstream_error",
    "context_overflow": "context_overflow",
    "step_limit": STEP_LIMIT_CODE,
    "other": "error",
}
_NO_USAGE = events.TokenUsage(0, 0, 0)
_CLIENT_GONE = "the host is gone: its input is closed"
_SHORT_ID_LENGTH = 8


class SingleRun:
    follows_history = False

    def __init__(
        self, runtime: RuntimeContext, session: AgentSession, output: StdoutWriter, output_format: str
    ) -> None:
        self._runtime = runtime
        self._session = session
        self._output = output
        self._format = output_format
        self._turn = AgentTurn(runtime, session, self)
        self._outcome: asyncio.Future[TurnOutcome] = asyncio.get_running_loop().create_future()
        self._steps = 0
        self._text: list[str] = []
        self._finish_reason: str | None = None
        self._usage = _NO_USAGE
        self._unanswered: dict[str, events.ToolRequest | events.PermissionRequest] = {}
        self._input_open = False

    async def execute(self, task: str, cwd: str, *, read_input: bool) -> records.Result:
        started = time.monotonic()
        self._input_open = read_input
        self._print(self._init(cwd))
        self._turn.start(task)
        watchers = [asyncio.create_task(self._abort_when_output_closes())]
        if read_input:
            watchers.append(asyncio.create_task(self._read()))
        outcome = await self._outcome
        for watcher in watchers:
            watcher.cancel()
        result = self._result(outcome, round((time.monotonic() - started) * 1000))
        self._print(result)
        self._end_paragraph()
        await self._output.drain(None)
        return result

    def event(self, event: events.Event) -> None:
        inner = event.event if isinstance(event, events.Subagent) else event
        self._print(event)
        if isinstance(event, events.Token):
            self._text.append(event.text)
            if self._format == "text":
                self._output.write(event.text.encode())
        elif isinstance(event, events.Step):
            self._end_paragraph()
            self._steps, self._text = event.index, []
        elif isinstance(event, events.Done):
            self._finish_reason = event.stop_reason
        elif isinstance(event, events.ToolRequestCancelled):
            self._unanswered.pop(event.request_id, None)
        elif isinstance(inner, events.TurnUsage):
            self._usage += inner.usage
        elif isinstance(inner, events.ToolRequest | events.PermissionRequest):
            self._unanswered[inner.request_id] = inner
            self._refuse_if_nobody_answers()

    def history(self, messages: list[Message], replace: bool) -> None:
        """A run reports `messages_updated` instead."""

    async def backpressure(self) -> None:
        await self._output.wait_for_room()

    def ended(self, outcome: TurnOutcome) -> None:
        if not self._outcome.done():
            self._outcome.set_result(outcome)

    def _print(self, record: events.Event) -> None:
        if self._format == "stream-json" or (self._format == "json" and isinstance(record, records.Result)):
            self._output.write(encode_line(record))

    def _end_paragraph(self) -> None:
        if self._format == "text" and self._text and not self._text[-1].endswith("\n"):
            self._output.write(b"\n")

    async def _abort_when_output_closes(self) -> None:
        await self._output.closed.wait()
        self._turn.interrupt("client_gone")

    async def _read(self) -> None:
        async with contextlib.aclosing(input_lines()) as lines:
            async for line in lines:
                if self._outcome.done():
                    return
                try:
                    self._take(line)
                except (TurngateError, msgspec.ValidationError) as error:
                    data = line.head if isinstance(line, Oversized) else line
                    truncated = isinstance(line, Oversized) or len(data) > MAX_ECHO_BYTES
                    echo = data[:MAX_ECHO_BYTES].decode(errors="ignore")
                    self._print(records.InputError(str(error)[:MAX_ECHO_BYTES], echo, truncated))
                    await self._output.wait_for_room()
        self._input_open = False
        self._refuse_if_nobody_answers()

    def _take(self, line: bytes | Oversized) -> None:
        if isinstance(line, Oversized):
            raise TurngateError("too_large", "Input line exceeds max_line_bytes")
        if not line.strip():
            return
        match msgspec.convert(parse(line), records.Input):
            case records.UserInput(text, content):
                if (text is None) == (content is None):
                    raise TurngateError("invalid_request", "'user' needs either text or content")
                if self._turn.inbox.full:
                    raise TurngateError("quota", "too many messages are unread")
                self._turn.inbox.put(UserMessage(check_content(content if text is None else text, "user")))
            case records.PermissionInput(request_id, decision):
                self._decide(records.PermissionDecision(request_id, decision))
            case records.ToolResultInput(request_id, result, is_error, details):
                checked = check_content(result, "tool_result", allow_empty=True)
                self._respond(request_id, ToolReply(checked, is_error, details))
            case records.AbortInput():
                self._turn.interrupt("aborted")

    def _decide(self, record: records.PermissionDecision) -> None:
        self._runtime.permission_requests.answer(record.request_id, PermissionReply(record.decision))
        self._unanswered.pop(record.request_id)
        self._print(record)

    def _respond(self, request_id: str, answer: ToolReply) -> None:
        self._runtime.tool_requests.answer(request_id, answer)
        self._unanswered.pop(request_id)

    def _refuse_if_nobody_answers(self) -> None:
        """Closing stdin does not stop the run, so what waits for the host must fail instead of hanging."""
        for request_id, request in () if self._input_open else list(self._unanswered.items()):
            # The prompt of a subagent that was stopped has been withdrawn with no event.
            with contextlib.suppress(TurngateError):
                if isinstance(request, events.PermissionRequest):
                    self._decide(records.PermissionDecision(request_id, "deny"))
                else:
                    self._respond(request_id, ToolReply(_CLIENT_GONE, is_error=True))
                    self._print(events.ToolRequestCancelled(request_id, "client_gone"))

    def _init(self, cwd: str) -> records.Init:
        session = self._session
        return records.Init(
            PROTOCOL_VERSION,
            session.id,
            session.model,
            cwd,
            tool_names(session),
            [events.tag_of(kind) for kind in get_args(records.Input)] if self._input_open else [],
            INPUT_CONTENT_PARTS if self._input_open else None,
            host_tool_specs(session) or None,
        )

    def _result(self, outcome: TurnOutcome, duration_ms: int) -> records.Result:
        stop_reason, error = self._finish_reason or "stop", None
        if outcome.stop_reason == "interrupted":
            stop_reason, error = "aborted", records.RunError("aborted", "the run was aborted")
        elif outcome.error is not None:
            stop_reason, error = "error", records.RunError(_ERROR_CODES[outcome.failure_kind], outcome.error)
        return records.Result(
            PROTOCOL_VERSION,
            is_error=error is not None,
            result="".join(self._text),
            stop_reason=stop_reason,
            session_id=self._session.id[:_SHORT_ID_LENGTH],
            model=self._session.model,
            num_turns=self._steps,
            duration_ms=duration_ms,
            usage=self._usage,
            error=error,
        )


def setup_failure(message: str, model: str) -> records.Result:
    """The only record of a run that never began."""
    error = records.RunError("setup_error", message)
    return records.Result(PROTOCOL_VERSION, True, "", "error", None, model, 0, 0, _NO_USAGE, error)
