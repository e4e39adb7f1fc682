"""What a turn has in common with and without the plugin. One of the gateway's may span several of Oda's."""

import asyncio
from abc import abstractmethod

from turngate.drivers.base import TurnSink
from turngate.drivers.oda.blocks import has_image, to_blocks
from turngate.drivers.oda.runtime import OdaRuntime, OdaTurnListener, unexpected_tools
from turngate.drivers.oda.translate import Translator
from turngate.drivers.translated_turn import TranslatedTurn, TurnFailure
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.rpc.peer import RpcError


class OdaTurn(TranslatedTurn, OdaTurnListener):
    def __init__(self, runtime: OdaRuntime, oda_id: str, sink: TurnSink) -> None:
        super().__init__(runtime, oda_id, sink)
        self._runtime = runtime
        self._expected_tools: set[str] = set()
        self._main = Translator(self._emit, self._rewind if runtime.capabilities.live_tokens else None)
        self._uploads: dict[tuple[str, str] | None, asyncio.Future[None]] = {}
        """Images on their way to Oda, by agent and call id. Those of the prompt are under None."""

    @abstractmethod
    def steer(self, text: str) -> None: ...

    @abstractmethod
    def _send_prompt(self, blocks: list[JsonObject]) -> None:
        """Begin the work that ends in `_finish`."""

    def _begin(self, content: Content) -> None:
        try:
            blocks = to_blocks(content, "input")
        except TurngateError as error:
            self._failure = TurnFailure(error.detail)
            asyncio.get_running_loop().call_soon(self._finish)
            return
        if has_image(blocks):
            self._uploads[None] = self._runtime.files.begin_upload()
        self._send_prompt(blocks)

    def _on_event(self, translator: Translator, event: JsonObject) -> None:
        if event["type"] == "request/header" and (tools := unexpected_tools(event, self._expected_tools)):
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

    def _finish(self) -> None:
        self._end(self._main.done(), began=self._main.step > 0)

    def _release(self) -> None:
        for key in list(self._uploads):
            self._end_upload(key)
