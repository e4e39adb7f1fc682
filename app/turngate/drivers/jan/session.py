"""One conversation in a process that speaks Jan's RPC."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from turngate.drivers.base import RuntimeSession, SessionSpec, TurnSink
from turngate.drivers.jan.connection import JanConnection
from turngate.drivers.jan.turn import JanTurn
from turngate.protocol.content import Content, Message
from turngate.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ErrorKind, TurngateError
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.tools import HOST_PREFIX, Tool
from turngate.rpc.peer import Failure, RpcError

HISTORY_PIECE_BYTES = MAX_MESSAGE_BYTES // 8

_NEWER_OPTIONS = ("systemPrompt", "subagents")
_UNKNOWN_OPTION = "supported options"


class _Opened(msgspec.Struct, rename="camel"):
    session_id: str
    tools: list[str] = []


class JanSession(RuntimeSession):
    def __init__(self, link: JanConnection, opened: _Opened, tools: Sequence[Tool]) -> None:
        self._link = link
        self._id = opened.session_id
        self._tools = tools
        self._turn: JanTurn | None = None
        # Jan gives the names of its own tools, but not their schemas.
        own = (name for name in opened.tools if not name.startswith(HOST_PREFIX))
        self.own_tools = [{"type": "function", "function": {"name": name}} for name in own]

    @classmethod
    async def open(cls, link: JanConnection, spec: SessionSpec, builtins: bool) -> "JanSession":
        if spec.history and not link.capabilities.history:
            raise TurngateError("unsupported", "this runtime cannot load a history")
        session = cls(link, await _start(link, _start_params(link, spec, builtins)), spec.tools)
        try:
            for piece in _pieces(spec.history):
                await session._ask("session/history/append", messages=piece)
        except BaseException:
            _archive(link, session._id)
            raise
        return session

    async def set_model(self, model: str) -> None:
        await self._ask("session/model/set", model=model)

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        await self._ask("session/tools/set", tools=[tool.for_runtime() for tool in tools])
        self._tools = tools

    async def reset(self) -> None:
        await self._ask("session/reset")

    async def close(self) -> None:
        closed = asyncio.Event()

        def archive() -> None:
            self._link.peer.call("session/archive", {"sessionId": self._id}, lambda *_: closed.set())

        if self._turn is None:
            archive()
        else:
            self._turn.discard(then=archive)
        await closed.wait()

    def start_turn(self, content: Content, sink: TurnSink) -> None:
        self._begin(sink, "turn/start", {"input": content})

    def continue_turn(self, step: int, sink: TurnSink) -> None:
        if self._link.capabilities.continue_turns:
            self._begin(sink, "turn/continue", {"step": step})
        else:
            super().continue_turn(step, sink)

    def steer(self, text: str) -> None:
        if self._turn is not None:
            self._turn.steer(text)

    def interrupt(self) -> None:
        if self._turn is not None:
            self._turn.interrupt()

    def respond_tool(
        self, request_id: str, content: Content, is_error: bool, details: JsonObject | None
    ) -> None:
        if self._turn is not None:
            self._turn.requests.respond_tool(request_id, content, is_error, details)

    def respond_permission(self, request_id: str, decision: str) -> None:
        if self._turn is not None:
            self._turn.requests.respond_permission(request_id, decision)

    def _begin(self, sink: TurnSink, method: str, params: JsonObject) -> None:
        if self._turn is not None:
            asyncio.get_running_loop().call_soon(sink.ended, "error", "a turn is still running", True)
            return
        self._turn = JanTurn(self._link, self._id, self._tools, sink, self._forget_turn)
        self._turn.begin(method, params)

    def _forget_turn(self) -> None:
        self._turn = None

    async def _ask(self, method: str, **params: Any) -> None:
        try:
            await self._link.peer.request(method, {"sessionId": self._id, **params})
        except RpcError as error:
            raise _refusal(method, error) from None


def _start_params(link: JanConnection, spec: SessionSpec, builtins: bool) -> JsonObject:
    """Options that older builds lack are sent only when they would change something."""
    params: JsonObject = {
        "cwd": str(link.workspace),
        "model": spec.model,
        "ephemeral": True,
        "builtins": builtins,
        "permissions": "host",
        "tools": [tool.for_runtime() for tool in spec.tools],
    }
    if spec.system_prompt and spec.system_prompt.strip():
        params["systemPrompt"] = spec.system_prompt
    if spec.subagents != builtins:
        params["subagents"] = spec.subagents
    return params


async def _start(link: JanConnection, params: JsonObject) -> _Opened:
    reply: asyncio.Future[_Opened] = asyncio.get_running_loop().create_future()

    def settle(result: Any, failure: Failure | None) -> None:
        opened = None
        with contextlib.suppress(msgspec.ValidationError):
            opened = msgspec.convert(result, _Opened)
        if reply.cancelled():
            if opened is not None:
                _archive(link, opened.session_id)
        elif opened is not None:
            reply.set_result(opened)
        elif isinstance(failure, RpcError):
            reply.set_exception(_too_old(failure, params) or _refusal("session/start", failure))
        else:
            reply.set_exception(failure or TurngateError("unavailable", "the runtime opened no session"))

    link.peer.call("session/start", params, settle)
    return await reply


def _archive(link: JanConnection, session_id: str) -> None:
    link.peer.call("session/archive", {"sessionId": session_id}, lambda *_: None)


def _pieces(history: Sequence[Message]) -> Iterator[list[msgspec.Raw]]:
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


def _too_old(error: RpcError, params: JsonObject) -> TurngateError | None:
    if error.code != INVALID_PARAMS or _UNKNOWN_OPTION not in error.message:
        return None
    suspects = " or ".join(option for option in _NEWER_OPTIONS if option in params) or "a session's options"
    return TurngateError("unsupported", f"this build of Jan is too old to accept {suspects}; update Jan")


def _refusal(method: str, error: RpcError) -> TurngateError:
    """Most of Jan's refusals share one code, so `data.kind` and then the words tell them apart."""
    kind: ErrorKind
    if error.code == METHOD_NOT_FOUND:
        return TurngateError("unsupported", f"this runtime has no {method}")
    if isinstance(error.data, dict) and error.data.get("kind") == "invalid_tools":
        kind = "invalid_tools"
    elif error.code != INVALID_PARAMS or "unknown sessionId" in error.message:
        kind = "unavailable"
    elif method == "session/model/set" or (method == "session/start" and "model" in error.message):
        kind = "unknown_model"
    else:
        kind = "invalid_request"
    return TurngateError(kind, error.message)
