"""Jan's JSON-RPC on standard input and output: frames, the handshake, and one request at a time."""

import contextlib
from typing import Any, Literal

import msgspec

from turngate.protocol import errors
from turngate.protocol.errors import TurngateError
from turngate.protocol.json_steps import decode_in_steps
from turngate.protocol.jsonio import BOM, JsonObject, encode_line, too_deep
from turngate.protocol.limits import MAX_JSON_DEPTH
from turngate.protocol.models.provider_config import ProviderSet
from turngate.protocol.utils.give_way import run_steps
from turngate.rpc.lines import Oversized
from turngate.runtime.agent.outcome import log_bug
from turngate.runtime.agent.session import RuntimeContext
from turngate.runtime.agent.turn import AgentTurn
from turngate.runtime.transports.jan.engine import Engine
from turngate.runtime.transports.jan.records import INPUT_CONTENT_PARTS, PROTOCOL_VERSION
from turngate.runtime.transports.jan.rpc_methods import METHODS, MethodError, RpcMethods
from turngate.runtime.transports.jan.rpc_params import Initialize
from turngate.runtime.transports.stdio import EXIT_TIMEOUT, StdoutWriter, serve_lines
from turngate.version import __version__

MAX_FRAME_DEPTH = 2 * MAX_JSON_DEPTH
"""Above a gateway's own limit, because its frames wrap what its callers sent."""

_EXTENSIONS = dict.fromkeys(
    (
        *("concurrentTurns", "history", "continue", "continueAnswers", "pdfs", "liveTools"),
        *("modelSettings", "fallbackModels", "outputSchema", "newestContext", "modelRequests"),
    ),
    True,
)
_BUILT_IN = Engine(AgentTurn, _EXTENSIONS)
_KINDS_WITH_DATA = ("invalid_tools", "not_pending")


class RpcServer:
    def __init__(self, runtime: RuntimeContext, output: StdoutWriter, engine: Engine = _BUILT_IN) -> None:
        self._extensions = {} if runtime.strict else engine.capabilities
        self._runtime = runtime
        self._strict = runtime.strict
        self._output = output
        self._methods = RpcMethods(runtime, output, engine)
        self._handshake: Literal["none", "answered", "complete"] = "none"

    async def serve(self) -> None:
        """Run until the client closes stdin, or stdout."""
        try:
            await serve_lines(self._output, self._handle)
        finally:
            self._methods.interrupt_all("client_gone")
            await self._output.drain(EXIT_TIMEOUT)

    async def _handle(self, line: bytes | Oversized) -> None:
        frame: JsonObject = {}
        silent = False
        try:
            frame = await _frame(line)
            method = frame.get("method")
            if frame.get("jsonrpc") != "2.0" or not isinstance(method, str):
                raise MethodError("Invalid Request", errors.INVALID_REQUEST)
            if method == "initialized" and "id" not in frame:
                if self._handshake != "none":
                    self._handshake = "complete"
                return
            if method != "initialize" and self._handshake != "complete":
                raise MethodError("Server not initialized", errors.NOT_INITIALIZED)
            silent = "id" not in frame
            reply = {"result": self._call(method, frame.get("params"))}
        except Exception as error:
            reply = {"error": _as_rpc_error(error).body}
        if not silent:
            data = encode_line({"jsonrpc": "2.0", "id": frame.get("id"), **reply})
            self._output.write(data, None if self._strict else _session_id(frame))

    def _call(self, name: str, params: Any) -> JsonObject:
        if name == "initialize":
            return self._initialize(params)
        method = METHODS.get(name)
        if method is None or (method.extension and self._strict):
            raise MethodError("Method not found", errors.METHOD_NOT_FOUND)
        if name == "turn/start":
            self._methods.check_free()
        try:
            checked = msgspec.convert({} if params is None else params, method.params)
        except msgspec.ValidationError:
            raise MethodError(method.bad_shape) from None
        return method.run(self._methods, checked)

    def _initialize(self, params: Any) -> JsonObject:
        self._handshake = "none"
        try:
            wanted = msgspec.convert(params, Initialize).capabilities
        except msgspec.ValidationError:
            raise MethodError("Unsupported protocol version or malformed clientInfo") from None
        wanted = wanted if isinstance(wanted, dict) else {}
        if wanted.get("providers") and not self._runtime.config.from_flag:
            try:
                self._runtime.configure(msgspec.convert(wanted["providers"], ProviderSet))
            except msgspec.ValidationError as error:
                raise MethodError(f"capabilities.providers: {error}") from None
        self._handshake = "answered"
        self._methods.set_client({name for name, value in wanted.items() if value is True})
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "serverInfo": {"name": "turngate", "version": __version__},
            "capabilities": {"session": True, "turn": True, **self._extensions},
            "input_content_parts": INPUT_CONTENT_PARTS,
        }


async def _frame(line: bytes | Oversized) -> JsonObject:
    if isinstance(line, Oversized):
        raise MethodError("Input line exceeds max_line_bytes", errors.INVALID_REQUEST)
    with contextlib.suppress(msgspec.DecodeError):
        if not too_deep(line, MAX_FRAME_DEPTH):
            frame = await run_steps(decode_in_steps(line.removeprefix(BOM)))
            return frame if isinstance(frame, dict) else {}
    raise MethodError("Parse error", errors.PARSE_ERROR)


def _session_id(frame: JsonObject) -> str | None:
    """A reply keeps its place among the events of the session that its request names."""
    match frame:
        case {"params": {"sessionId": str(session_id)}}:
            return session_id
    return None


def _as_rpc_error(error: Exception) -> MethodError:
    if isinstance(error, MethodError):
        return error
    if isinstance(error, TurngateError):
        return MethodError(
            error.detail, data={"kind": error.kind} if error.kind in _KINDS_WITH_DATA else None
        )
    log_bug(error)
    return MethodError("Internal error", errors.INTERNAL_ERROR)
