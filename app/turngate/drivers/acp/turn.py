"""One turn of an agent: its prompt, its updates as events, and how it really ended."""

import asyncio
import contextlib
import math
from typing import Any

from acp import schema
from acp.meta import AGENT_METHODS
from pydantic import ValidationError

from turngate.drivers.acp.calls import AcpCalls
from turngate.drivers.acp.content import message_blocks
from turngate.drivers.acp.process import AgentProcess, describe
from turngate.drivers.base import TurnSink
from turngate.drivers.proxy.proxied_call import ProxiedCall
from turngate.drivers.translated_turn import TranslatedTurn, TurnFailure
from turngate.protocol import events
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.rpc.peer import Failure, RequestId
from turngate.runtime.providers.base import Endpoint

_TEXT_EVENTS = {"agent_message_chunk": events.Token, "agent_thought_chunk": events.Reasoning}
_STOP_REASONS = {"end_turn": "stop", "cancelled": "stop", "max_tokens": "length", "refusal": "content_filter"}


class AcpTurn(TranslatedTurn):
    def __init__(self, process: AgentProcess, session_id: str, sink: TurnSink) -> None:
        super().__init__(process, session_id, sink)
        self.calls = AcpCalls(process, self._emit_in_round)
        self._process = process
        self._round = 0
        self._round_is_over = True
        self._open_calls: set[str] = set()
        self._follow_ups: list[str] = []
        self._last_request: ProxiedCall | None = None
        """The agent's own latest model request. Once one was a step, any other kind is ignored."""
        self._failed_requests = 0
        """How many of them have failed in a row."""
        self._stop_deadline: asyncio.TimerHandle | None = None

    def steer(self, text: str) -> None:
        """A busy agent takes no prompt, so this waits until it has answered the last one."""
        self._follow_ups.append(text)

    def _begin(self, content: Content) -> None:
        self._process.isolation.proxy.attach(self)
        self._process.tools.run_call = self.calls.run_host_tool
        self._prompt(content)

    def _cancel(self) -> None:
        process, loop = self._process, asyncio.get_running_loop()
        reason = "the agent did not stop in time"
        self._stop_deadline = loop.call_later(process.rpc_timeout, process.peer.abandon, reason)
        process.tools.run_call = None
        with contextlib.suppress(TurngateError):
            process.peer.notify(AGENT_METHODS["session_cancel"], {"sessionId": self._session_id})
        self.calls.cancel_permissions()

    def _release(self) -> None:
        self._process.tools.run_call = None
        self._process.isolation.proxy.detach()
        self.calls.end()
        if self._stop_deadline:
            self._stop_deadline.cancel()

    # From the process

    def on_update(self, update: JsonObject) -> None:
        """Text is read as it came, because checking each piece against ACP's types would cost too much."""
        kind = update.get("sessionUpdate")
        if event_type := _TEXT_EVENTS.get(str(kind)):
            text = update["content"].get("text") if isinstance(update.get("content"), dict) else None
            if text and isinstance(text, str) and not self._is_noise(text):
                self._emit_in_round(event_type(text))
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
        if self._stopping:
            self._process.answer_permission(request_id, None)
        else:
            self.calls.on_permission(request_id, request)
            self._check_limits()

    # From the model proxy

    def endpoint_for(self, provider: str, model: str) -> Endpoint | None:
        """Whichever model the agent names, it gets the session's."""
        unwanted = model != self._process.told_model and model in self._process.profile.unwanted_models
        return None if unwanted or self._stopping else self._process.endpoint

    def on_model_request(self, call: ProxiedCall) -> None:
        last = self._last_request
        if last is None or call.is_step or not last.is_step:
            self._last_request = call
            if call.is_step and not self._open_calls:  # Otherwise it is a subagent's, or a command's.
                self.calls.announced.clear()
            retry_of_cut_answer = last and last.failure and last.response.started
            if retry_of_cut_answer and not (self._round_is_over or self._open_calls):
                self._rewind()
        self._emit(events.ProxiedRequest())

    def on_model_answer(self, call: ProxiedCall) -> None:
        used = call.usage()
        self._emit(used)
        if used.usage.total_tokens and not used.estimated:
            self._emit(events.TurnUsage(used.usage))
        if call is self._last_request:
            self._failed_requests = self._failed_requests + 1 if call.failure else 0
            if call.failure and self._failed_requests >= call.endpoint.max_attempts:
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
        last = self._last_request
        if not self._stopping:
            if last and last.failure:  # Some agents end the turn as usual after a model request has failed.
                self._failure = TurnFailure(last.failure.message, last.failure.retryable)
            elif error:
                retryable = isinstance(error, TurngateError) and error.retryable
                self._failure = TurnFailure(f"the agent failed: {describe(error)}", retryable)
            elif self._follow_ups:
                texts, self._follow_ups, self._round_is_over = self._follow_ups, [], True
                self._prompt("\n".join(texts))
                return
        reason = str(result.get("stopReason")) if isinstance(result, dict) else "end_turn"
        seen = last.response.finish_reason if last else None
        word = seen if seen in ("length", "content_filter") else _STOP_REASONS.get(reason, reason)
        self._end(events.Done(word, None), began=bool(last or self._round))

    def _emit_in_round(self, event: events.Event) -> None:
        """ACP has no rounds. One begins with whatever follows the results of all earlier calls."""
        if isinstance(event, events.ToolResult):
            self._open_calls.discard(event.id)
            self._round_is_over = not self._open_calls
        elif self._round_is_over and isinstance(event, events.Token | events.Reasoning | events.ToolCall):
            self._round, self._round_is_over = self._round + 1, False
            self._emit(events.Step(self._round, 0))
        if isinstance(event, events.ToolCall):
            self._open_calls.add(event.id)
        self._emit(event)
