"""A turn with the plugin: live deltas, host tools, steering, subagents and interrupt.

It ends when Oda answers a `session/wait` that was sent after the last input, or when it answers a cancel.
"""

import contextlib
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from turngate.drivers.base import TurnSink
from turngate.drivers.oda.blocks import has_image, to_blocks
from turngate.drivers.oda.runtime import OdaRuntime
from turngate.drivers.oda.translate import Translator
from turngate.drivers.oda.turn import OdaTurn
from turngate.protocol import events
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Answer, Tool
from turngate.rpc.peer import Failure, RequestId


class _OpenCall(NamedTuple):
    rpc_id: RequestId
    agent: str
    call_id: str


class PluginTurn(OdaTurn):
    def __init__(
        self, runtime: OdaRuntime, oda_id: str, sink: TurnSink, tools: Sequence[Tool], own: Collection[str]
    ) -> None:
        super().__init__(runtime, oda_id, sink)
        self._tools = {tool.advertised: tool for tool in tools}
        self._expected_tools = {*self._tools, *own}
        self._translators = {oda_id: self._main}
        self._subagents: dict[str, tuple[str, str]] = {}
        """The `run_id` and `name` of each running subagent, by its session id."""
        self._calls: dict[str, _OpenCall] = {}
        self._deferred: list[Callable[[], None]] | None = []
        """Steers and cancels wait here until Oda has queued the prompt, which they could overtake."""
        self._inputs_sent = 0

    def expect_tools(self, tools: Sequence[Tool]) -> None:
        """The earlier ones stay known, because a round that was offered them may be under way."""
        self._tools |= {tool.advertised: tool for tool in tools}
        self._expected_tools.update(self._tools)

    def steer(self, text: str) -> None:
        self._after_prompt(partial(self._send_input, "turngate/steer", to_blocks(text, "input")))

    def respond(self, request_id: str, answer: Answer) -> None:
        if (call := self._calls.pop(request_id, None)) is None:
            return
        if answer.details is not None and (translator := self._translators.get(call.agent)):
            translator.details[call.call_id] = answer.details
        try:
            blocks = to_blocks(answer.content, "content", allow_empty=True)
            if has_image(blocks):
                self._uploads[call.agent, call.call_id] = self._runtime.files.begin_upload()
            self._runtime.peer.reply(call.rpc_id, {"content": blocks, "isError": answer.is_error})
        except TurngateError as error:
            blocks = to_blocks(f"the tool's answer could not be delivered: {error.detail}", "content")
            with contextlib.suppress(TurngateError):
                self._runtime.peer.reply(call.rpc_id, {"content": blocks, "isError": True})

    def on_notification(self, agent: str, method: str, params: JsonObject) -> None:
        translator = self._translators.get(agent)
        match method:
            case "turngate.delta" if translator:
                translator.delta(params["chunk"])
            case "session.event" if translator:
                event = params["event"]
                if event["type"] == "tool/result":
                    self._end_upload((agent, event["data"]["message"]["toolCallId"]))
                self._on_event(translator, event)
            case "session.status" if agent == self._session_id and params["status"] == "idle":
                if self._subagents and not self._stopping:
                    self._emit(events.Parked())
            case "turngate.dispatched":
                self._begin_subagent(agent, params["name"], params["task"])
            case "subagent.finished" if translator:
                error = translator.failure.message if translator.failure else params["stopReason"]
                del self._translators[agent]
                run_id, name = self._subagents.pop(agent)
                self._emit(events.SubagentEnd(run_id, name, None if params["status"] == "ok" else error))

    def on_tool_call(self, request_id: RequestId, params: JsonObject) -> None:
        if self._stopping:
            return  # The cancel that is on its way ends the call.
        agent, call_id, tool = params["sessionId"], params["callId"], self._tools[params["name"]]
        self._calls[str(request_id)] = _OpenCall(request_id, agent, call_id)
        run_id = self._subagents[agent][0] if agent in self._subagents else None
        args = self._translators.get(agent, self._main).exact_arguments(call_id, params["args"])
        self._emit(events.ToolRequest(str(request_id), tool.name, args, run_id, call_id))

    def _begin_subagent(self, agent: str, name: str, task: str) -> None:
        run_id = f"sub-{name}-{agent.partition('.')[2]}"
        self._subagents[agent] = run_id, name
        # A subagent's text is sent in whole messages. If it streamed, a retry would need a rewind, which
        # would discard the parent's text too.
        self._translators[agent] = Translator(
            lambda event: self._emit(events.Subagent(run_id, name, event)), rewind=None
        )
        self._emit(events.SubagentStart(run_id, name, task))

    def _send_prompt(self, blocks: list[JsonObject]) -> None:
        self._send_input("session/prompt", blocks)

    def _send_input(self, method: str, blocks: list[JsonObject]) -> None:
        self._inputs_sent += 1
        self._call(method, {"contentBlocks": blocks}, partial(self._on_queued, self._inputs_sent))

    def _on_queued(self, number: int, error: Failure | None) -> None:
        self._end_upload(None)
        deferred, self._deferred = self._deferred or [], None
        for action in deferred:
            action()
        if error:
            self._request_failed(error)
        elif number == self._inputs_sent and not self._stopping:
            self._call("session/wait", {}, partial(self._on_idle, number), math.inf)

    def _on_idle(self, number: int, error: Failure | None) -> None:
        if error:
            self._request_failed(error)
        elif number == self._inputs_sent and not self._stopping:
            self._finish()

    def _cancel(self) -> None:
        calls, self._calls = self._calls, {}
        for request_id in calls:
            self._emit(events.ToolRequestCancelled(request_id, "interrupted"))
        self._after_prompt(partial(self._call, "turngate/cancel", {}, self._on_cancelled))

    def _on_cancelled(self, error: Failure | None) -> None:
        if error:
            self._runtime.peer.abandon("the runtime could not stop a turn")
        else:
            self._finish()

    def _after_prompt(self, action: Callable[[], None]) -> None:
        if self._deferred is None:
            action()
        else:
            self._deferred.append(action)

    def _call(
        self,
        method: str,
        params: JsonObject,
        then: Callable[[Failure | None], None],
        timeout: float | None = None,
    ) -> None:
        def on_reply(result: Any, error: Failure | None) -> None:
            if not self.over.is_set():
                then(error)

        self._runtime.peer.call(method, {"sessionId": self._session_id, **params}, on_reply, timeout)
