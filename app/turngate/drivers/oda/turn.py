"""One turn of the gateway's. With steers and subagents it may span several of Oda's.

It ends when Oda answers a `session/wait` sent after the last input, or else the plugin's cancel.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from turngate.drivers.base import TurnSink
from turngate.drivers.oda.blocks import has_image, to_blocks
from turngate.drivers.oda.connection import Listener, OdaConnection
from turngate.drivers.oda.probe import foreign_tools
from turngate.drivers.oda.translate import Failure, Translator
from turngate.protocol.arguments import mismatch
from turngate.protocol.content import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.tools import Tool
from turngate.rpc.peer import RequestId, RpcError


class _Call(NamedTuple):
    wire_id: RequestId
    agent: str
    call_id: str


class _Subagent(NamedTuple):
    label: JsonObject
    """`run_id` and `name`, as its events carry them."""
    translator: Translator


class OdaTurn(Listener):
    def __init__(
        self,
        link: OdaConnection,
        token: str,
        sink: TurnSink,
        tools: Sequence[Tool],
        own: Collection[str],
        plugin: bool,
    ) -> None:
        self.sink: TurnSink | None = sink
        """None once it is to hear no more."""
        self.over = asyncio.Event()
        self._link = link
        self._token = token
        self._plugin = plugin
        self._tools = {tool.advertised: tool for tool in tools}
        self._expected_tools = {*self._tools, *own}
        self._main = Translator(self._emit, self._rewind, live=plugin)
        self._subagents: dict[str, _Subagent] = {}
        self._calls: dict[str, _Call] = {}
        self._uploads: dict[tuple[str, str] | None, asyncio.Future[None]] = {}
        """By agent and call id; the prompt's under None."""
        self._deferred: list[Callable[[], None]] | None = []
        """What was asked before Oda had taken the prompt, and might have overtaken it."""
        self._held: list[JsonObject] = []
        """Steers for a stock runtime. In its own queue they would outlast a failure, into the next turn."""
        self._inputs = 0
        self._stopping = False
        self._failure: Failure | None = None

    def start(self, content: Content) -> None:
        try:
            blocks = to_blocks(content, "input")
        except TurngateError as error:
            self._failure = Failure(error.detail)
            asyncio.get_running_loop().call_soon(self._finish)
            return
        if self._plugin:
            self._prompt(blocks)
        else:
            # A stock runtime cannot be stopped, so it may still be busy with a turn that was given up.
            # Its events are not this turn's, but the process must be watched, since the wait has no limit.
            self._link.attach(self._token, Listener())
            self._call("session/wait", {}, lambda error: self._prompt(blocks), math.inf)

    def steer(self, text: str) -> None:
        if not text.strip():
            return
        if self._plugin:
            self._after_prompt(partial(self._say, "turngate/steer", to_blocks(text, "input")))
        else:
            self._held += to_blocks(text, "input")

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        calls, self._calls = self._calls, {}
        for request_id in calls:
            self._emit({"type": "tool_request_cancelled", "request_id": request_id, "reason": "interrupted"})
        if self._plugin:
            self._after_prompt(partial(self._call, "turngate/cancel", {}, self._cancelled))
        else:
            asyncio.get_running_loop().call_soon(self._finish)

    def respond(self, request_id: str, content: Content, is_error: bool, details: JsonObject | None) -> None:
        if (call := self._calls.pop(request_id, None)) is None:
            return
        if details is not None and (translator := self._translator(call.agent)):
            translator.details[call.call_id] = details
        try:
            blocks = to_blocks(content, "content", allow_empty=True)
            if has_image(blocks):
                self._uploads[call.agent, call.call_id] = self._link.files.begin_upload()
            self._link.peer.reply(call.wire_id, {"content": blocks, "isError": is_error})
        except TurngateError as error:
            self._refuse(call.wire_id, f"the tool's answer could not be delivered: {error.detail}")

    def notified(self, agent: str, method: str, params: JsonObject) -> None:
        translator = self._translator(agent)
        match method:
            case "turngate.delta" if translator:
                translator.delta(params["chunk"])
            case "session.event" if translator:
                self._event(agent, translator, params["event"])
            case "session.status" if agent == self._token and params["status"] == "idle":
                if self._subagents and not self._stopping:
                    self._emit({"type": "parked"})
            case "turngate.dispatched":
                self._begin_subagent(agent, params["name"], params["task"])
            case "subagent.finished" if translator:
                failure = translator.failure.message if translator.failure else params["stopReason"]
                self._end_subagent(agent, None if params["status"] == "ok" else failure)

    def asked(self, request_id: RequestId, params: JsonObject) -> None:
        if self._stopping:
            return  # the cancel on its way ends the call
        agent, tool = params["sessionId"], self._tools[params["name"]]
        if fault := mismatch(params["args"], tool.parameters):
            self._refuse(
                request_id, f"arguments for host tool '{tool.name}' do not match its schema: {fault}"
            )
            return
        self._calls[str(request_id)] = _Call(request_id, agent, params["callId"])
        request = {"type": "tool_request", "request_id": str(request_id), "call_id": params["callId"]}
        run = {"run_id": self._subagents[agent].label["run_id"]} if agent in self._subagents else {}
        self._emit({**request, "tool_name": tool.name, "args": params["args"], **run})

    def fail(self, message: str, retryable: bool = False) -> None:
        if not self._stopping:
            self._failure = Failure(message, retryable)
            self.stop()

    def lost(self, reason: str) -> None:
        if sink := self._close():
            sink.lost(reason)

    def _prompt(self, blocks: list[JsonObject]) -> None:
        if not self._link.peer.alive:
            asyncio.get_running_loop().call_soon(self.lost, "the runtime is gone")
            return
        self._link.attach(self._token, self)
        if has_image(blocks):
            self._uploads[None] = self._link.files.begin_upload()
        self._say("session/prompt", blocks)

    def _say(self, method: str, blocks: list[JsonObject]) -> None:
        self._inputs += 1
        self._call(method, {"contentBlocks": blocks}, partial(self._taken, self._inputs))

    def _taken(self, number: int, error: Failure | None) -> None:
        self._end_upload(None)
        deferred, self._deferred = self._deferred or [], None
        for action in deferred:
            action()
        if error:
            self.fail(error.message, error.retryable)
        elif number == self._inputs and not self._stopping:
            self._call("session/wait", {}, partial(self._idle, number), math.inf)

    def _idle(self, number: int, error: Failure | None) -> None:
        if error:
            self.fail(error.message, error.retryable)
        elif number == self._inputs and not self._stopping:
            held, self._held = self._held, []
            if held:
                self._say("session/prompt", held)
            else:
                self._finish()

    def _cancelled(self, error: Failure | None) -> None:
        if error:
            self._link.peer.abandon("the runtime could not stop a turn")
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
        def replied(result: Any, error: RpcError | TurngateError | None) -> None:
            if self.over.is_set():
                return
            if not self._link.peer.alive:
                self.lost(str(error))
            elif error is None:
                then(None)
            else:
                then(Failure(str(error), isinstance(error, TurngateError) and error.retryable))

        self._link.peer.call(method, {"sessionId": self._token, **params}, replied, timeout)

    def _refuse(self, wire_id: RequestId, message: str) -> None:
        with contextlib.suppress(TurngateError):
            self._link.peer.reply(wire_id, {"content": to_blocks(message, "content"), "isError": True})

    def _event(self, agent: str, translator: Translator, event: JsonObject) -> None:
        if event["type"] == "request/header" and (foreign := foreign_tools(event, self._expected_tools)):
            self._link.peer.abandon(f"the runtime offered the model tools of its own ({', '.join(foreign)})")
            return
        if event["type"] == "tool/result":
            self._end_upload((agent, event["data"]["message"]["toolCallId"]))
        translator.event(event["type"], event["data"])
        if failure := self._main.failure:
            self.fail(failure.message, failure.retryable)

    def _translator(self, agent: str) -> Translator | None:
        if agent == self._token:
            return self._main
        return self._subagents[agent].translator if agent in self._subagents else None

    def _begin_subagent(self, agent: str, name: str, task: str) -> None:
        label = {"run_id": f"sub-{name}-{agent.partition('.')[2]}", "name": name}

        def wrap(event: JsonObject) -> None:
            self._emit({"type": "subagent", **label, "event": event})

        # A rewind would void the parent's text too, so a subagent's retry shows only as its `retry` event.
        self._subagents[agent] = _Subagent(label, Translator(wrap, lambda: None, live=True))
        self._emit({"type": "subagent_start", **label, "task": task})

    def _end_subagent(self, agent: str, error: str | None) -> None:
        label = self._subagents.pop(agent).label
        self._emit({"type": "subagent_end", **label, **({} if error is None else {"error": error})})

    def _end_upload(self, key: tuple[str, str] | None) -> None:
        if upload := self._uploads.pop(key, None):
            upload.cancel()

    def _emit(self, event: JsonObject) -> None:
        if self.sink:
            self.sink.event(event["type"], encode(event))

    def _rewind(self) -> None:
        if self.sink:
            self.sink.rewind()

    def _finish(self) -> None:
        failure, interrupted = self._failure, self._stopping
        # Any event tells the gateway that the input, and a recap in front of it, has reached the history.
        if failure and self._main.step:
            self._emit({"type": "error", "code": "error", "message": failure.message})
        elif not failure and not interrupted:
            self._emit(self._main.done())
        if (sink := self._close()) is None:
            return
        if failure:
            sink.ended("error", failure.message, failure.retryable)
        else:
            sink.ended("interrupted" if interrupted else "completed")

    def _close(self) -> TurnSink | None:
        """Return the sink, if it is still to be told."""
        if not self.over.is_set():
            self.over.set()
            self._link.detach(self._token)
        for key in list(self._uploads):
            self._end_upload(key)
        sink, self.sink = self.sink, None
        return sink
