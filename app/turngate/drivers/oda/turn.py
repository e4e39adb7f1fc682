"""What a turn has in common with and without the plugin. One of the gateway's may span several of Oda's."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection

from turngate.drivers.base import TurnSink
from turngate.drivers.oda.blocks import has_image, to_blocks
from turngate.drivers.oda.runtime import OdaRuntime, OdaTurnListener, unexpected_tools
from turngate.drivers.oda.translate import Failure, Translator
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.rpc.peer import RpcError


class OdaTurn(OdaTurnListener, ABC):
    def __init__(self, runtime: OdaRuntime, token: str, sink: TurnSink, tool_names: Collection[str]) -> None:
        self.sink: TurnSink | None = sink
        """None once the sink is to get no more calls."""
        self.over = asyncio.Event()
        self._runtime = runtime
        self._token = token
        self._tool_names = tool_names
        self._main = Translator(self._emit, self._rewind if runtime.capabilities.live_tokens else None)
        self._uploads: dict[tuple[str, str] | None, asyncio.Future[None]] = {}
        """Images on their way to Oda, by agent and call id. Those of the prompt are under None."""
        self._stopping = False
        self._failure: Failure | None = None

    def start(self, content: Content) -> None:
        loop = asyncio.get_running_loop()
        try:
            blocks = to_blocks(content, "input")
        except TurngateError as error:
            self._failure = Failure(error.detail)
            loop.call_soon(self._finish)
            return
        if not self._runtime.alive:
            loop.call_soon(self.on_lost, "the runtime is gone")
            return
        self._runtime.attach(self._token, self)
        if has_image(blocks):
            self._uploads[None] = self._runtime.files.begin_upload()
        self._send_prompt(blocks)

    @abstractmethod
    def steer(self, text: str) -> None: ...

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._cancel()

    def fail(self, message: str, retryable: bool = False) -> None:
        if not self._stopping:
            self._failure = Failure(message, retryable)
            self.stop()

    def on_lost(self, reason: str) -> None:
        if sink := self._close():
            sink.lost(reason)

    @abstractmethod
    def _send_prompt(self, blocks: list[JsonObject]) -> None:
        """Begin the work that ends in `_finish`."""

    @abstractmethod
    def _cancel(self) -> None:
        """Stop the work as far as the runtime allows, and have `_finish` called later."""

    def _on_event(self, translator: Translator, event: JsonObject) -> None:
        if event["type"] == "request/header" and (tools := unexpected_tools(event, self._tool_names)):
            self._runtime.peer.abandon(f"the runtime offered the model tools of its own ({', '.join(tools)})")
            return
        translator.event(event["type"], event["data"])
        if failure := self._main.failure:
            self.fail(failure.message, failure.retryable)

    def _request_failed(self, error: RpcError | TurngateError) -> None:
        self.fail(str(error), isinstance(error, TurngateError) and error.retryable)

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
        # The gateway takes any event as a sign that the input has reached Oda's history. So a turn that
        # failed before its first step sends none.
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
        """Mark the turn as over, and return the sink if it has yet to be told."""
        if not self.over.is_set():
            self.over.set()
            self._runtime.detach(self._token)
        for key in list(self._uploads):
            self._end_upload(key)
        sink, self.sink = self.sink, None
        return sink
