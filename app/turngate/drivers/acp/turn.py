"""One turn of an agent: its prompt, its updates as events, and how it really ended."""

import asyncio
import contextlib
import math
from typing import Any

from acp import schema
from acp.meta import AGENT_METHODS
from pydantic import ValidationError

from turngate.drivers.acp.calls import Calls
from turngate.drivers.acp.content import message_blocks
from turngate.drivers.acp.process import AgentProcess, describe
from turngate.drivers.base import TurnSink
from turngate.drivers.model_call import ModelCall
from turngate.protocol import events
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.rpc.peer import Failure, RequestId
from turngate.runtime.providers.base import Endpoint
from turngate.runtime.providers.errors import ProviderError

_TEXT_EVENTS = {"agent_message_chunk": events.Token, "agent_thought_chunk": events.Reasoning}
_STOP_REASONS = {"end_turn": "stop", "cancelled": "stop", "max_tokens": "length", "refusal": "content_filter"}


class AcpTurn:
    def __init__(self, process: AgentProcess, session_id: str, sink: TurnSink) -> None:
        self.over = asyncio.Event()
        self.calls = Calls(process, self._emit)
        self._process, self._session_id = process, session_id
        self._sink: TurnSink | None = sink
        self._round = 0
        self._round_is_over = True
        self._open_calls: set[str] = set()
        self._follow_ups: list[str] = []
        self._last_request: ModelCall | None = None
        """The agent's own latest model request. Once one was a step, any other kind is ignored."""
        self._failures = 0
        self._failure: ProviderError | None = None
        self._deadline: asyncio.TimerHandle | None = None
        """Set once the turn is being stopped."""

    def start(self, content: Content) -> None:
        process = self._process
        if not process.alive:
            asyncio.get_running_loop().call_soon(self.on_lost, "the agent is gone")
            return
        process.attach(self._session_id, self)
        process.enclosure.proxy.attach(self)
        process.tools.run_call = self.calls.run_host_tool
        self._prompt(content)

    def follow_with(self, text: str) -> None:
        """A busy agent takes no prompt, so this waits until it has answered the last one."""
        self._follow_ups.append(text)

    def stop(self) -> None:
        process = self._process
        if self._deadline or self.over.is_set():
            return
        reason = "the agent did not stop in time"
        self._deadline = asyncio.get_running_loop().call_later(
            process.rpc_timeout, process.peer.abandon, reason
        )
        process.tools.run_call = None
        with contextlib.suppress(TurngateError):
            process.peer.notify(AGENT_METHODS["session_cancel"], {"sessionId": self._session_id})
        self.calls.cancel_permissions()

    def fail(self, message: str, retryable: bool = False) -> None:
        if not self._deadline:
            self._failure = ProviderError(message, "transient" if retryable else "fatal")
            self.stop()

    def discard(self) -> None:
        self._sink = None
        self.stop()

    # From the process

    def on_update(self, update: JsonObject) -> None:
        """Text is read as it came, because checking each piece against ACP's types would cost too much."""
        kind = update.get("sessionUpdate")
        if event_type := _TEXT_EVENTS.get(str(kind)):
            text = update["content"].get("text") if isinstance(update.get("content"), dict) else None
            if text and isinstance(text, str) and not self._is_noise(text):
                self._emit(event_type(text))
            return
        if self.calls.passed_limit:
            return
        with contextlib.suppress(ValidationError):
            if kind == "tool_call":
                self.calls.on_update(schema.ToolCallStart.model_validate(update))
            elif kind == "tool_call_update":
                self.calls.on_update(schema.ToolCallProgress.model_validate(update))
            elif kind == "plan":
                self.calls.on_plan(schema.AgentPlanUpdate.model_validate(update))
        self._check_limits()

    def on_permission(self, request_id: RequestId, request: schema.RequestPermissionRequest) -> None:
        if self._deadline:
            self._process.answer_permission(request_id, None)
        else:
            self.calls.on_permission(request_id, request)
            self._check_limits()

    def on_lost(self, reason: str) -> None:
        if sink := self._close():
            sink.lost(reason)

    # From the model proxy

    def endpoint_for(self, provider: str, model: str) -> Endpoint | None:
        """Whichever model the agent names, it gets the session's."""
        endpoint = self._process.endpoint
        unwanted = model != self._process.told_model and model in self._process.profile.unwanted_models
        return None if unwanted or self._deadline else endpoint

    def on_model_request(self, call: ModelCall) -> None:
        last = self._last_request
        if last is None or call.is_step or not last.is_step:
            self._last_request = call
            if call.is_step and not self._open_calls:  # Otherwise it is a subagent's, or a command's.
                self.calls.announced.clear()
            retry_of_cut_answer = last and last.failure and last.response.started
            if retry_of_cut_answer and self._sink and not (self._round_is_over or self._open_calls):
                self._sink.rewind()
        self._send(events.ProxiedRequest())

    def on_model_answer(self, call: ModelCall) -> None:
        used = call.usage()
        self._send(used)
        if used.usage.total_tokens and not used.estimated:
            self._send(events.TurnUsage(used.usage))
        if call is self._last_request:
            self._failures = self._failures + 1 if call.failure else 0
            if call.failure and self._failures >= call.endpoint.max_attempts:
                self.fail(call.failure.message, call.failure.retryable)

    def _check_limits(self) -> None:
        if reason := self.calls.passed_limit:
            self.fail(reason)

    def _is_noise(self, text: str) -> bool:
        """After a request that got no answer, text can only be the agent's report of that."""
        last = self._last_request
        refused = last is not None and last.failure is not None and not last.response.started
        return refused or text.startswith(tuple(self._process.profile.noise))

    def _prompt(self, content: Content) -> None:
        params = {"sessionId": self._session_id, "prompt": message_blocks(content)}
        self._process.peer.call(AGENT_METHODS["session_prompt"], params, self._on_reply, math.inf)

    def _on_reply(self, result: Any, error: Failure | None) -> None:
        if self.over.is_set():
            return
        last, stopped = self._last_request, self._deadline is not None
        # Some agents end the turn as usual after a model request has failed.
        failure = self._failure or (None if stopped else last and last.failure)
        if error and not (failure or stopped):
            retryable = isinstance(error, TurngateError) and error.retryable
            failure = ProviderError(
                f"the agent failed: {describe(error)}", "transient" if retryable else "fatal"
            )
        if self._follow_ups and not (failure or stopped):
            texts, self._follow_ups, self._round_is_over = self._follow_ups, [], True
            self._prompt("\n".join(texts))
            return
        if failure and (last or self._round):
            self._send(events.Error("error", failure.message))
        elif not (failure or stopped):
            reason = str(result.get("stopReason")) if isinstance(result, dict) else "end_turn"
            seen = last.response.finish_reason if last else None
            word = seen if seen in ("length", "content_filter") else _STOP_REASONS.get(reason, reason)
            self._send(events.Done(word, None))
        if (sink := self._close()) and failure:
            sink.ended("error", failure.message, failure.retryable)
        elif sink:
            sink.ended("interrupted" if stopped else "completed")

    def _emit(self, event: events.Event) -> None:
        """ACP has no rounds. One begins with whatever follows the results of all earlier calls."""
        if isinstance(event, events.ToolResult):
            self._open_calls.discard(event.id)
            self._round_is_over = not self._open_calls
        elif self._round_is_over and isinstance(event, events.Token | events.Reasoning | events.ToolCall):
            self._round, self._round_is_over = self._round + 1, False
            self._send(events.Step(self._round, 0))
        if isinstance(event, events.ToolCall):
            self._open_calls.add(event.id)
        self._send(event)

    def _send(self, event: events.Event) -> None:
        if self._sink:
            self._sink.event(events.tag_of(type(event)), encode(event))

    def _close(self) -> TurnSink | None:
        """Mark the turn as over, and return the sink if it has yet to be told."""
        process = self._process
        if not self.over.is_set():
            self.over.set()
            process.detach(self._session_id)
            process.tools.run_call = None
            process.enclosure.proxy.detach()
            self.calls.end()
        if self._deadline:
            self._deadline.cancel()
        sink, self._sink = self._sink, None
        return sink
