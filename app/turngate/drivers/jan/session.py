"""One conversation in a process that speaks Jan's RPC."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec

from turngate.drivers.base import RuntimeSession, SessionSpec, TurnSink
from turngate.drivers.jan.turn import JanTurn, Notification
from turngate.drivers.rpc_runtime import RpcRuntime
from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ErrorKind, TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.tools import HOST_PREFIX, Answer, Tool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.rpc.peer import Failure, RpcError

HISTORY_PIECE_BYTES = MAX_MESSAGE_BYTES // 8


class _StartResult(msgspec.Struct, rename="camel"):
    session_id: str
    tools: list[str] = []


class JanSession(RuntimeSession):
    _id: str

    def __init__(self, runtime: RpcRuntime[Notification, JanTurn]) -> None:
        self._runtime = runtime
        self._tools: Sequence[Tool] = ()
        self._turn: JanTurn | None = None

    async def open(self, spec: SessionSpec) -> None:
        self._runtime.accept_model(spec.model)
        if spec.history and not self._runtime.capabilities.history:
            raise TurngateError("unsupported", "this runtime cannot load a history")
        params = {
            "cwd": str(self._runtime.cwd),
            "model": spec.model,
            "ephemeral": True,
            "builtins": self._runtime.builtins,
            "subagents": spec.subagents,
            "permissions": "host",
            "tools": [tool.for_runtime() for tool in spec.tools],
        }
        if spec.system_prompt and spec.system_prompt.strip():
            params["systemPrompt"] = spec.system_prompt
        if self._runtime.capabilities.model_requests:
            params["knownPieces"] = spec.known_pieces
        started = await self._start(params)
        self._id, self._tools = started.session_id, spec.tools
        # Jan gives the names of its own tools, but not their schemas.
        own = (name for name in started.tools if not name.startswith(HOST_PREFIX))
        self.own_tools = [{"type": "function", "function": {"name": name}} for name in own]
        try:
            for piece in _pieces(spec.history):
                await self._request("session/history/append", messages=piece)
        except BaseException:
            self._archive(self._id)
            raise

    async def set_model(self, model: str) -> None:
        self._runtime.accept_model(model)
        await self._request("session/model/set", model=model)

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        await self._request("session/tools/set", tools=[tool.for_runtime() for tool in tools])
        self._tools = tools

    async def reset(self) -> None:
        await self._request("session/reset")

    async def close(self) -> None:
        closed = asyncio.Event()
        archive = partial(self._archive, self._id, closed.set)
        if self._turn is None:
            archive()
        else:
            self._turn.discard(then=archive)
        await closed.wait()

    def start_turn(self, content: Content, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None:
        self._begin(sink, "turn/start", {"input": content}, options)

    def continue_turn(self, step: int, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None:
        if self._runtime.capabilities.continue_turns:
            self._begin(sink, "turn/continue", {"step": step}, options)
        else:
            super().continue_turn(step, sink, options)

    def steer(self, text: str) -> None:
        if self._turn is not None:
            self._turn.steer(text)

    def interrupt(self) -> None:
        if self._turn is not None:
            self._turn.interrupt()

    def offer_tools(self, tools: Sequence[Tool]) -> None:
        self._tools, turn = tools, self._turn
        params = {"sessionId": self._id, "tools": [tool.for_runtime() for tool in tools], "duringTurn": True}

        def on_reply(_: Any, failure: Failure | None) -> None:
            if isinstance(failure, RpcError) and turn is not None and turn is self._turn:
                turn.fail(f"the runtime refused the pages' tools: {failure.message}")

        self._runtime.peer.call("session/tools/set", params, on_reply)

    def edit_call(self, request_id: str, args: msgspec.Raw) -> None:
        if self._turn is not None and self._runtime.capabilities.history:
            self._turn.requests.edits[request_id] = args

    def respond_tool(self, request_id: str, answer: Answer) -> None:
        if self._turn is not None:
            self._turn.requests.respond_tool(request_id, answer)

    def respond_permission(self, request_id: str, decision: str, reason: str | None = None) -> None:
        if self._turn is not None:
            self._turn.requests.respond_permission(request_id, decision, reason)

    def _begin(self, sink: TurnSink, method: str, params: JsonObject, options: TurnOptions) -> None:
        if self._turn is not None:
            asyncio.get_running_loop().call_soon(sink.ended, "error", "a turn is still running", True)
            return
        self._turn = JanTurn(self._runtime, self._id, self._tools, sink, self._forget_turn)
        self._turn.begin(method, params, options)

    def _forget_turn(self) -> None:
        self._turn = None

    async def _request(self, method: str, **params: Any) -> None:
        try:
            await self._runtime.peer.request(method, {"sessionId": self._id, **params})
        except RpcError as error:
            raise _refusal(method, error) from None

    async def _start(self, params: JsonObject) -> _StartResult:
        """If the caller is cancelled meanwhile, the session that Jan still opens is archived."""
        reply: asyncio.Future[_StartResult] = asyncio.get_running_loop().create_future()

        def on_reply(result: Any, failure: Failure | None) -> None:
            started = None
            with contextlib.suppress(msgspec.ValidationError):
                started = msgspec.convert(result, _StartResult)
            if reply.cancelled():
                if started is not None:
                    self._archive(started.session_id)
            elif started is not None:
                reply.set_result(started)
            elif isinstance(failure, RpcError):
                reply.set_exception(_refusal("session/start", failure))
            else:
                reply.set_exception(failure or TurngateError("unavailable", "the runtime opened no session"))

        self._runtime.peer.call("session/start", params, on_reply)
        return await reply

    def _archive(self, session_id: str, then: Callable[[], None] = lambda: None) -> None:
        self._runtime.peer.call("session/archive", {"sessionId": session_id}, lambda *_: then())


def _pieces(history: Sequence[JsonObject]) -> Iterator[list[msgspec.Raw]]:
    piece: list[msgspec.Raw] = []
    size = 0
    for encoded in map(encode, history):
        if piece and size + len(encoded) > HISTORY_PIECE_BYTES:
            yield piece
            piece, size = [], 0
        piece.append(msgspec.Raw(encoded))
        size += len(encoded)
    if piece:
        yield piece


def _refusal(method: str, error: RpcError) -> TurngateError:
    """Most of Jan's refusals share one code, so `data.kind` and then the words tell them apart."""
    kind: ErrorKind
    if error.code == METHOD_NOT_FOUND:
        return TurngateError("unsupported", f"this runtime has no {method}")
    if isinstance(error.data, dict) and error.data.get("kind") in ("invalid_tools", "unsupported"):
        kind = error.data["kind"]
    elif error.code != INVALID_PARAMS or "unknown sessionId" in error.message:
        kind = "unavailable"
    elif method == "session/model/set" or (method == "session/start" and "model" in error.message):
        kind = "unknown_model"
    else:
        kind = "invalid_request"
    return TurngateError(kind, error.message)
