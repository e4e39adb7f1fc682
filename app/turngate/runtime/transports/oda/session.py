"""One Oda session: its queue of prompts, each of which is a turn of the agent loop, and its subagents."""

from collections import deque

from turngate.protocol import events
from turngate.protocol.conversation.messages import Message, UserMessage
from turngate.protocol.conversation.parts import Content
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.turn_options import TurnOptions
from turngate.runtime.agent.outcome import TurnOutcome
from turngate.runtime.agent.session import AgentSession, RuntimeContext, new_uuid
from turngate.runtime.agent.subagents import CANCEL_REASONS
from turngate.runtime.agent.turn import AgentTurn
from turngate.runtime.transports.oda.blocks import text_block, to_blocks
from turngate.runtime.transports.oda.events import SessionEvents, user_message
from turngate.runtime.transports.oda.routes import refused
from turngate.runtime.transports.oda.storage import HistoryFile
from turngate.runtime.transports.stdio import StdoutWriter

MAX_QUEUED_PROMPTS = 256

_ERROR_CODES = {"context_overflow": "CONTEXT_WINDOW_EXCEEDED", "provider": "INVALID_REQUEST"}


class OdaSession:
    """It is the `TurnListener` of each of its turns."""

    follows_history = True

    def __init__(
        self,
        runtime: RuntimeContext,
        session: AgentSession,
        settings: ModelSettings,
        session_events: SessionEvents,
        file: HistoryFile | None,
        output: StdoutWriter,
    ) -> None:
        self._output = output
        self._runtime = runtime
        self._session = session
        self._options = TurnOptions(model_settings=settings)
        self._events = session_events
        self._file = file
        self._notify = session_events.notify
        self._queue: deque[tuple[Content, JsonObject]] = deque()
        self._turn: AgentTurn | None = None
        self._prompt: Content | None = None
        self._hit_token_cap = False
        self._storage_error: str | None = None
        self._children: dict[str, SessionEvents] = {}

    def prompt(self, content: Content) -> str:
        """Queue a user's message, and return its id."""
        if len(self._queue) >= MAX_QUEUED_PROMPTS:
            raise refused(f"the session already has {MAX_QUEUED_PROMPTS} queued prompts")
        message = user_message(to_blocks(content))
        self._events.inbox_changed(len(self._queue), [message])
        self._queue.append((content, message))
        if self._turn is None:
            self._events.status("running")
            self._start_next_turn()
        return str(message["id"])

    def dispose(self) -> None:
        """Drop the queued prompts and abort the turn. What the model had said so far is saved."""
        if self._queue:
            self._events.inbox_changed(0, [], removedCount=len(self._queue), outcome="canceled")
            self._queue.clear()
        if self._turn:
            self._turn.interrupt("client_gone")

    def event(self, event: events.Event) -> None:
        self._events.translate(event)
        match event:
            case events.Step(1):
                self._send_header()
            case events.Done(stop_reason):
                self._hit_token_cap = stop_reason == "length"
            case events.SubagentStart(run_id, _, task):
                self._start_child(run_id, task)
            case events.Subagent(run_id, _, inner) if run_id in self._children:
                self._children[run_id].translate(inner)
            case events.SubagentEnd(run_id, _, error) if run_id in self._children:
                self._end_child(self._children.pop(run_id), error)

    def history(self, messages: list[Message], replace: bool) -> None:
        try:
            if self._file:
                self._file.append(messages, replace)
        except OSError as error:
            self._storage_error = f"the session could not be saved: {error.strerror}"
        message = None if replace else messages[0]
        if isinstance(message, UserMessage) and message.content is not self._prompt:
            self._events.flush_message()
            self._events.send("user/message", user_message(to_blocks(message.content), "subagent-settled"))

    async def backpressure(self) -> None:
        await self._output.wait_for_room()

    def ended(self, outcome: TurnOutcome) -> None:
        storage_error, self._storage_error = self._storage_error, None
        if storage_error:
            self._events.end_turn(_failed("UNKNOWN", storage_error))
        elif outcome.stop_reason == "completed":
            self._events.end_turn({"kind": "max-tokens" if self._hit_token_cap else "completed"})
        elif outcome.stop_reason == "interrupted":
            self._events.end_turn(_aborted("disposed"))
        else:
            code = "SERVER" if outcome.retryable else _ERROR_CODES.get(outcome.failure_kind, "UNKNOWN")
            self._events.end_turn(_failed(code, outcome.error))
        self._turn = None
        if self._queue:
            self._start_next_turn()
        else:
            self._events.status("idle")

    def _start_next_turn(self) -> None:
        self._prompt, message = self._queue.popleft()
        self._events.start_turn(message)
        self._turn = AgentTurn(self._runtime, self._session, self, self._options)
        self._turn.start(self._prompt)

    def _send_header(self) -> None:
        """A gateway reads this event to check which tools the model is offered."""
        tools = [spec["function"] for spec in self._turn.tool_specs] if self._turn else []
        self._events.send("request/header", {"header": {"tools": tools}})

    def _start_child(self, run_id: str, task: str) -> None:
        child = self._children[run_id] = SessionEvents(new_uuid(), self._notify)
        self._notify("subagent.started", self._lineage(child))
        message = user_message([text_block(task)])
        child.inbox_changed(0, [message])
        child.status("running")
        child.start_turn(message)

    def _end_child(self, child: SessionEvents, error: str | None) -> None:
        if error is None:
            reason: JsonObject = {"kind": "completed"}
        else:
            reason = _aborted("parent") if error in CANCEL_REASONS else _failed("UNKNOWN", error)
        child.end_turn(reason)
        child.status("idle")
        outcome = {"status": "ok" if error is None else "error", "stopReason": reason["kind"]}
        answer = {"lastAssistantMessage": child.last_answer} if child.last_answer else {}
        agent = {"provider": "spawn", "agentId": child.session_id}
        self._notify("subagent.finished", {**self._lineage(child), **agent, **outcome, **answer})

    def _lineage(self, child: SessionEvents) -> JsonObject:
        return {"parentSessionId": self._events.session_id, "childSessionId": child.session_id}


def _aborted(kind: str) -> JsonObject:
    return {"kind": "aborted", "reason": {"kind": kind}}


def _failed(code: str, message: str | None) -> JsonObject:
    return {"kind": "error", "error": {"code": code, "message": message}}
