"""Jan's RPC methods and our two extensions. They give Jan's errors in Jan's order, and never wait."""

import os
from collections.abc import Callable, Container
from typing import Any, NamedTuple, get_args

import msgspec

from turngate.protocol.conversation.content import check_content
from turngate.protocol.conversation.messages import AssistantMessage, UserMessage
from turngate.protocol.errors import BUSY, INVALID_PARAMS
from turngate.protocol.events import CancelReason
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import Decision
from turngate.protocol.tools import check_tools
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.runtime.agent.history import check_history
from turngate.runtime.agent.request_log import RequestLog
from turngate.runtime.agent.requests import PermissionReply, ToolReply
from turngate.runtime.agent.session import DEFAULT_SYSTEM_PROMPT, AgentSession, RuntimeContext, new_uuid
from turngate.runtime.transports.jan import rpc_params as p
from turngate.runtime.transports.jan.engine import Engine
from turngate.runtime.transports.jan.records import host_tool_specs, tool_names
from turngate.runtime.transports.jan.rpc_turn import MIN_TURN_SECONDS, STRICT_QUEUE, RpcTurn
from turngate.runtime.transports.stdio import StdoutWriter

_UNKNOWN = "unknown sessionId"
_BAD_START = "session/start requires cwd and supported options"
_BAD_TURN = "turn/start requires sessionId and input"
_BAD_STEER = "turn/steer requires an active session and nonempty input"
_NO_TURN = "no active turn for sessionId"
_TURN_ACTIVE = "another turn is active; retry after turn/completed"
_OWN_TURN_ACTIVE = "this session has an active turn; retry after turn/completed"
_BAD_PERMISSION = "permission/respond requires an active turn and requestId"
_DECISIONS: dict[str, Decision] = {decision: decision for decision in get_args(Decision)}


class MethodError(Exception):
    def __init__(self, message: str, code: int = INVALID_PARAMS, data: JsonObject | None = None) -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message, "data": data}


def _busy(message: str, **data: str) -> MethodError:
    return MethodError(message, BUSY, {"retryable": True, **data})


def _view(session: AgentSession) -> JsonObject:
    return {"tools": tool_names(session), "toolSpecs": host_tool_specs(session)}


class RpcMethods:
    def __init__(self, runtime: RuntimeContext, output: StdoutWriter, engine: Engine) -> None:
        self._engine = engine
        self._runtime = runtime
        self._output = output
        self._sessions: dict[str, AgentSession] = {}
        self._running: dict[str, RpcTurn] = {}
        self._follows_history = False
        self._client_keeps_input = False
        self._min_turn_seconds = MIN_TURN_SECONDS

    def set_client(self, capabilities: Container[str]) -> None:
        """The gateway asks for `history` and Jan's ADK does not, so the gateway's turns are not delayed."""
        wants_history = "history" in capabilities
        self._follows_history = wants_history and not self._runtime.strict
        self._client_keeps_input = "keepsInput" in capabilities
        self._runtime.host_checks_arguments = "checksArguments" in capabilities and not self._runtime.strict
        self._min_turn_seconds = 0 if wants_history else MIN_TURN_SECONDS

    def interrupt_all(self, reason: CancelReason) -> None:
        for running in list(self._running.values()):
            running.interrupt(reason)

    def check_free(self) -> None:
        """Jan refuses a second turn before it even looks at the parameters."""
        if self._runtime.strict and self._running:
            raise _busy(_TURN_ACTIVE)

    def session_start(self, params: p.SessionStart) -> JsonObject:
        if self._runtime.strict and (params.history, params.known_pieces) != (msgspec.UNSET, msgspec.UNSET):
            raise MethodError(_BAD_START)
        if not os.path.isdir(params.cwd):
            raise MethodError("cwd is not a directory")
        if params.system_prompt is not None and not params.system_prompt.strip():
            raise MethodError("systemPrompt must not be blank; omit it to use Jan's")
        self._require(tools=params.tools, systemPrompt=params.system_prompt, subagents=params.subagents)
        by_default = params.builtins and self._engine.capabilities.get("subagents", True)
        session = AgentSession(
            model=(params.model or "").strip() or self._runtime.config.default_model,
            tools=check_tools(params.tools, gateway_fields=False),
            subagents=by_default if params.subagents is None else params.subagents,
            permissions="none" if params.permissions == "host" else "all_but_reads",
            system_prompt=params.system_prompt or DEFAULT_SYSTEM_PROMPT,
            history=check_history(params.history or ()),
            request_log=None if params.known_pieces is msgspec.UNSET else RequestLog(params.known_pieces),
        )
        self._sessions[session.id] = session
        return {"sessionId": session.id, "model": session.model, **_view(session)}

    def session_list(self, params: p.NoParams) -> JsonObject:
        return {
            "sessions": [
                {"id": s.id, "model": s.model, "turns": s.turns, "hostTools": len(s.tools)}
                for s in self._sessions.values()
            ]
        }

    def session_resume(self, params: p.SessionId) -> JsonObject:
        session = self._session(params, f"{_UNKNOWN} (RPC sessions belong to their process)")
        return {"sessionId": session.id, "model": session.model, "turns": session.turns}

    def session_fork(self, params: p.SessionId) -> JsonObject:
        source = self._idle_session(params, "session busy")
        fork = msgspec.structs.replace(
            source, id=new_uuid(), history=list(source.history), turns=0, request_log=None
        )
        self._sessions[fork.id] = fork
        return {"sessionId": fork.id}

    def session_archive(self, params: p.SessionId) -> JsonObject:
        del self._sessions[self._idle_session(params, "session busy").id]
        return {}

    def tools_get(self, params: p.SessionId) -> JsonObject:
        return _view(self._session(params))

    def tools_set(self, params: p.ToolsSet) -> JsonObject:
        live = params.during_turn is True and not self._runtime.strict
        session = self._session(params) if live else self._between_turns(params)
        self._require(tools=params.tools, liveTools=live)
        session.tools = check_tools(params.tools, gateway_fields=False)
        return _view(session)

    def model_set(self, params: p.ModelSet) -> JsonObject:
        session, model = self._between_turns(params), params.model.strip()
        if not model:
            raise MethodError("model must not be empty")
        self._require(modelChange=True)
        self._runtime.config.endpoint(model)
        session.model = model
        return {"model": model}

    def session_reset(self, params: p.SessionId) -> JsonObject:
        session = self._between_turns(params)
        session.history = []
        return _view(session)

    def history_append(self, params: p.HistoryAppend) -> JsonObject:
        self._between_turns(params).history += check_history(params.messages)
        return {}

    def turn_start(self, params: p.TurnStart) -> JsonObject:
        session = self._idle_session(params, _TURN_ACTIVE)
        if self._runtime.strict and params.options:
            raise MethodError(_BAD_TURN)
        given = params.input
        if isinstance(given, dict) and given.get("type") == "user" and not self._runtime.strict:
            given = given.get("content", given.get("text"))
        if not isinstance(given, str | list):
            raise MethodError("input must be text or content parts")
        content = check_content(given, "user")
        if self._runtime.strict and self._output.unwritten_lines > STRICT_QUEUE:
            raise _busy("RPC output queue is full; retry after draining notifications")
        running = self._new_turn(session, params.options or NO_OPTIONS)
        running.kept_input = content if self._client_keeps_input else None
        running.turn.start(content)
        return {"turnId": running.id}

    def turn_continue(self, params: p.TurnContinue) -> JsonObject:
        session = self._idle_session(params, _TURN_ACTIVE)
        last = session.history[-1] if session.history else None
        options = params.options or NO_OPTIONS
        if last is None or (isinstance(last, AssistantMessage) and not last.tool_calls and not options.cut):
            raise MethodError("nothing to continue: the history is empty or ends in a final answer")
        running = self._new_turn(session, options)
        running.turn.resume(params.step)
        return {"turnId": running.id}

    def turn_steer(self, params: p.TurnSteer) -> JsonObject:
        running = self._running.get(params.session_id)
        if running is None or running.turn.ended or not params.input.strip():
            raise MethodError(_BAD_STEER)
        if running.turn.inbox.full:
            raise _busy("too many steers are unread; retry after the next step")
        running.turn.inbox.put(UserMessage(params.input))
        return {}

    def turn_interrupt(self, params: p.SessionId) -> JsonObject:
        if params.session_id not in self._running:
            raise MethodError(_NO_TURN)
        self._running[params.session_id].interrupt("interrupted")
        return {}

    def permission_respond(self, params: p.PermissionRespond) -> JsonObject:
        if not self._running:
            raise MethodError(_BAD_PERMISSION)
        if params.decision not in _DECISIONS:
            raise MethodError("invalid permission decision")
        answer = PermissionReply(_DECISIONS[params.decision], params.reason, params.args)
        self._runtime.permission_requests.answer(params.request_id, answer)
        return {}

    def tool_respond(self, params: p.ToolRespond) -> JsonObject:
        content = check_content(params.content, "tool_result", allow_empty=True)
        self._runtime.tool_requests.answer(
            params.request_id,
            ToolReply(content, params.is_error, params.details, params.args, params.context),
        )
        return {}

    def _require(self, **wanted: object) -> None:
        for capability, used in wanted.items():
            if used and not self._engine.capabilities.get(capability, True):
                raise MethodError(f"this agent does not support {capability}", data={"kind": "unsupported"})

    def _session(self, params: p.SessionId, unknown: str = _UNKNOWN) -> AgentSession:
        if params.session_id not in self._sessions:
            raise MethodError(unknown)
        return self._sessions[params.session_id]

    def _idle_session(self, params: p.SessionId, if_busy: str, **data: str) -> AgentSession:
        if params.session_id in self._running:
            raise _busy(if_busy, **data)
        return self._session(params)

    def _between_turns(self, params: p.SessionId) -> AgentSession:
        return self._idle_session(params, _OWN_TURN_ACTIVE, kind="turn_active")

    def _new_turn(self, session: AgentSession, options: TurnOptions) -> RpcTurn:
        self._running[session.id] = running = RpcTurn(
            self._runtime,
            session,
            self._output,
            options,
            new_turn=self._engine.new_turn,
            follows_history=self._follows_history,
            min_seconds=self._min_turn_seconds,
            on_ended=lambda: self._running.pop(session.id),
        )
        return running


class RpcMethod(NamedTuple):
    params: type[msgspec.Struct]
    run: Callable[[RpcMethods, Any], JsonObject]
    bad_shape: str
    """Jan's words for missing, mistyped or unknown parameters."""
    extension: bool = False


METHODS = {
    "session/start": RpcMethod(p.SessionStart, RpcMethods.session_start, _BAD_START),
    "session/list": RpcMethod(p.NoParams, RpcMethods.session_list, "session/list takes no params"),
    "session/resume": RpcMethod(p.SessionId, RpcMethods.session_resume, "session/resume requires sessionId"),
    "session/fork": RpcMethod(p.SessionId, RpcMethods.session_fork, _UNKNOWN),
    "session/archive": RpcMethod(p.SessionId, RpcMethods.session_archive, _UNKNOWN),
    "session/tools/get": RpcMethod(p.SessionId, RpcMethods.tools_get, "session/tools/get requires sessionId"),
    "session/tools/set": RpcMethod(
        p.ToolsSet, RpcMethods.tools_set, "session/tools/set requires sessionId and tools"
    ),
    "session/model/set": RpcMethod(
        p.ModelSet, RpcMethods.model_set, "session/model/set requires sessionId and model"
    ),
    "session/reset": RpcMethod(p.SessionId, RpcMethods.session_reset, "session/reset requires sessionId"),
    "turn/start": RpcMethod(p.TurnStart, RpcMethods.turn_start, _BAD_TURN),
    "turn/steer": RpcMethod(p.TurnSteer, RpcMethods.turn_steer, _BAD_STEER),
    "turn/interrupt": RpcMethod(p.SessionId, RpcMethods.turn_interrupt, _NO_TURN),
    "permission/respond": RpcMethod(p.PermissionRespond, RpcMethods.permission_respond, _BAD_PERMISSION),
    "tool/respond": RpcMethod(
        p.ToolRespond,
        RpcMethods.tool_respond,
        "tool/respond requires requestId and content (a string or content parts)",
    ),
    "session/history/append": RpcMethod(
        p.HistoryAppend,
        RpcMethods.history_append,
        "session/history/append requires sessionId and messages",
        extension=True,
    ),
    "turn/continue": RpcMethod(
        p.TurnContinue, RpcMethods.turn_continue, "turn/continue requires sessionId and step", extension=True
    ),
}
