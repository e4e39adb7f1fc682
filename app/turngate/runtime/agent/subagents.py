"""The subagents of one turn: who waits, who runs, and how their answers reach the main agent."""

import asyncio
import itertools
import secrets
from collections.abc import Sequence
from typing import cast

import msgspec

from turngate.protocol import events
from turngate.protocol.conversation.messages import Message, ToolMessage, UserMessage
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Tool
from turngate.runtime.agent import subagent_tools
from turngate.runtime.agent.conversation import Conversation
from turngate.runtime.agent.history import is_note, note
from turngate.runtime.agent.loop import AgentLoop, Inbox
from turngate.runtime.agent.outcome import failure
from turngate.runtime.agent.requests import ToolReply
from turngate.runtime.agent.session import TurnContext
from turngate.runtime.agent.subagent_tools import DEFAULT_AGENT, DEFINITIONS
from turngate.runtime.agent.tool_executor import LocalTool
from turngate.runtime.providers.response import INCOMPLETE_REASONS
from turngate.runtime.providers.sanitize import safe_name

MAX_RUNNING = 10
MAX_PER_TURN = 100

STOPPED, TURN_ENDED = "stopped by the main agent", "the turn ended"
CANCEL_REASONS = (STOPPED, TURN_ENDED)
"""The errors of a subagent that did not fail by itself."""

_DISPATCHED = "Dispatched: "
_LOST = (
    "A restart ended it, and no report will come. The tools that it called may have run, "
    "so check before you repeat its task."
)


class _Child(msgspec.Struct, eq=False):
    name: str
    run_id: str
    task: str
    agent: AgentLoop
    inbox: Inbox
    batch: int
    phase: int
    queued: bool = False
    runner: asyncio.Task[None] | None = None


class SubagentManager:
    def __init__(self, context: TurnContext, inbox: Inbox) -> None:
        self._context = context
        self._inbox = inbox
        self._names: set[str] = set()
        self._batches = itertools.count()
        self._active: dict[str, _Child] = {}
        self._planned: list[events.PlannedSubagent] = []
        self.tools = (
            LocalTool(subagent_tools.DISPATCH, self._dispatch),
            LocalTool(subagent_tools.MESSAGE, self._message),
            LocalTool(subagent_tools.STOP, self._stop),
            LocalTool(subagent_tools.LIST, self._list),
        )

    @property
    def has_active(self) -> bool:
        return bool(self._active)

    def record_answers(self) -> None:
        for child in self._active.values():
            child.agent.tool_executor.record_answers()

    def cancel(self) -> list[str]:
        """Stop every child, and give the ids of the tool requests that are withdrawn."""
        return [request_id for child in self._active.values() for request_id in _cancel(child)]

    def report_cancelled(self, reason: str) -> None:
        for child in list(self._active.values()):
            child.agent.tool_executor.fail_open_calls()
            self._remove(child, reason)

    def report_lost(self, names: Sequence[str], history: Sequence[Message]) -> None:
        """Tell the main agent of those that a lost process had dispatched, and whose end it has not read."""
        self._names.update(names)
        for name in names:
            if _is_awaited(name, history):
                headline = f"Subagent '{name}' was lost"
                self._inbox.put(note(f"{headline}:\n{_LOST}"), events.Notice(headline))

    def _dispatch(self, args: JsonObject) -> ToolReply:
        jobs = args["subagents"]
        if refusal := self._refusal(jobs):
            return ToolReply(f"{refusal}; no subagent was started", is_error=True)
        batch = next(self._batches)
        names = [self._add_child(job, batch) for job in jobs]
        self._schedule()
        return ToolReply(f"{_DISPATCHED}{', '.join(names)}. Each answer will reach you in a <SYSTEM> note.")

    def _refusal(self, jobs: list[JsonObject]) -> str | None:
        if len(self._names) + len(jobs) > MAX_PER_TURN:
            return f"a turn may dispatch at most {MAX_PER_TURN} subagents"
        for job in jobs:
            if job.get("agent", DEFAULT_AGENT) not in DEFINITIONS:
                return f"unknown agent '{job['agent']}'; available: {', '.join(DEFINITIONS)}"
        return None

    def _add_child(self, job: JsonObject, batch: int) -> str:
        kind = job.get("agent", DEFAULT_AGENT)
        stem = safe_name(job.get("name") or kind)
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem], numbered) if name not in self._names)
        run_id = f"sub-{name}-{secrets.token_hex(4)}"
        inbox = Inbox()
        inbox.put(UserMessage(job["task"]))

        def emit(event: events.Event) -> None:
            wrapped = events.Subagent(run_id, name, cast("events.TurnEvent", event))
            self._context.emit(event if isinstance(event, events.AgentMessage) else wrapped)

        agent = AgentLoop(
            self._context,
            system_prompt=DEFINITIONS[kind].system_prompt,
            conversation=Conversation(),
            tools=self._tools(job.get("allowed_tools")),
            inbox=inbox,
            emit=emit,
            run_id=run_id,
        )
        self._names.add(name)
        self._active[name] = _Child(name, run_id, job["task"], agent, inbox, batch, int(job.get("phase", 0)))
        return name

    def _tools(self, allowed: list[str] | None) -> list[Tool]:
        tools = self._context.session.tools
        return [
            tool for tool in tools if allowed is None or tool.name in allowed or tool.advertised in allowed
        ]

    def _schedule(self) -> None:
        """Start the subagents that may start now, and report those that have to wait."""
        emit, children = self._context.emit, list(self._active.values())
        running = sum(child.runner is not None for child in children)
        planned, waiting = [], 0
        for child in (child for child in children if child.runner is None):
            if any(other.batch == child.batch and other.phase < child.phase for other in children):
                planned.append(events.PlannedSubagent(child.name, child.phase))
            elif running < MAX_RUNNING:
                running += 1
                emit(events.SubagentStart(child.run_id, child.name, child.task))
                child.runner = asyncio.create_task(self._run_child(child))
            else:
                waiting += 1
                if not child.queued:
                    child.queued = True
                    emit(events.SubagentQueued(child.run_id, child.name, child.task, waiting))
        if planned != self._planned:
            self._planned = planned
            emit(events.SubagentPlan(planned))

    async def _run_child(self, child: _Child) -> None:
        error = None
        try:
            response = await child.agent.run()
            report = response.text
            if response.finish_reason in INCOMPLETE_REASONS:
                report += (
                    f"\n(This report is not complete: the model stopped for `{response.finish_reason}`.)"
                )
        except Exception as cause:
            report = error = failure(cause, self._context.session.id).error or ""
            self._withdraw(child, child.agent.tool_executor.withdraw())
        self._remove(child, error)
        headline = f"Subagent '{child.name}' {'finished' if error is None else 'failed'}"
        self._inbox.put(note(f"{headline}:\n{report}"), events.Notice(headline))
        self._schedule()

    def _withdraw(self, child: _Child, request_ids: list[str]) -> None:
        child.agent.tool_executor.record_answers()
        for request_id in request_ids:
            self._context.emit(events.ToolRequestCancelled(request_id, "interrupted"))
        child.agent.tool_executor.fail_open_calls()

    def _remove(self, child: _Child, error: str | None) -> None:
        del self._active[child.name]
        self._context.emit(events.SubagentEnd(child.run_id, child.name, error))

    def _message(self, args: JsonObject) -> ToolReply:
        child = self._active.get(args["name"])
        if child is None:
            return self._not_active(args["name"])
        if child.inbox.full:
            return ToolReply(f"subagent '{child.name}' has too many unread messages", is_error=True)
        text = args["message"]
        child.inbox.put(
            note(f"Message from the main agent:\n{text}"), events.AgentMessage("main", child.name, text)
        )
        return ToolReply(f"Subagent '{child.name}' will read it before its next step.")

    def _stop(self, args: JsonObject) -> ToolReply:
        child = self._active.get(args["name"])
        if child is None:
            return self._not_active(args["name"])
        self._withdraw(child, _cancel(child))
        self._remove(child, STOPPED)
        self._schedule()
        return ToolReply(f"Subagent '{child.name}' is stopped.")

    def _list(self, args: JsonObject) -> ToolReply:
        return ToolReply("\n".join(f"{name}: {agent.description}" for name, agent in DEFINITIONS.items()))

    def _not_active(self, name: str) -> ToolReply:
        state = "has already ended" if name in self._names else "does not exist"
        return ToolReply(
            f"subagent '{name}' {state}; at work: {', '.join(self._active) or 'none'}", is_error=True
        )


def _is_awaited(name: str, history: Sequence[Message]) -> bool:
    """It is searched backwards, because an earlier turn may have used the same name."""
    for message in reversed(history):
        result = message.content if isinstance(message, ToolMessage) else None
        if is_note(message, f"Subagent '{name}' ") or result == f"Subagent '{name}' is stopped.":
            return False
        dispatch = isinstance(result, str) and result.startswith(_DISPATCHED)
        if dispatch and name in str(result).removeprefix(_DISPATCHED).partition(".")[0].split(", "):
            break
    return True


def _cancel(child: _Child) -> list[str]:
    child.agent.model.report_request()
    if child.runner:
        child.runner.cancel()
    return child.agent.tool_executor.withdraw()
