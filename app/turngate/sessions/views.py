"""Sessions, requests and turns as the API shows them."""

from turngate.protocol.clock import iso
from turngate.protocol.jsonio import JsonObject
from turngate.sessions.machine.records import Call, Config, EndedTurn, State, Turn


def tools_view(config: Config) -> JsonObject:
    specs = [*config.own_tools, *(tool.spec() for tool in config.tools)]
    return {
        "tools": [tool.for_caller() for tool in config.tools],
        "advertised": [spec["function"]["name"] for spec in specs],
        "toolSpecs": specs,
    }


def pending_view(state: State) -> list[JsonObject]:
    return [request_view(state, call) for call in state.calls if call.request_id]


def session_view(session_id: str, config: Config, state: State, seq: int, *, operator: bool) -> JsonObject:
    turn = state.turns[0] if state.turns else None
    pending = pending_view(state)
    return {
        "id": session_id,
        "agent": config.agent,
        "runtime": config.runtime,
        "model": config.model,
        "status": "idle" if turn is None else "waiting" if pending else _status(turn),
        **tools_view(config),
        "title": config.title,
        "metadata": config.metadata,
        "owner": config.owner,
        "activeTurnId": turn and turn.id,
        "pending": pending,
        "seq": seq,
        "usage": state.usage + turn.usage if turn else state.usage,
        "subagents": config.subagents,
        "permissions": config.permissions,
        "ephemeral": config.ephemeral,
        "createdAt": iso(config.created_at),
        "updatedAt": iso(state.updated_at),
        **({"systemPrompt": config.system_prompt} if operator else {}),
    }


def turn_view(turn: Turn | EndedTurn) -> JsonObject:
    """With no text yet: that is read from the log."""
    ending = turn.ending if isinstance(turn, EndedTurn) else None
    return {
        "turnId": turn.id,
        "status": _status(turn),
        "stopReason": ending and ending.stop_reason,
        "error": ending and ending.error,
        "retryable": bool(ending and ending.retryable),
        "text": "",
        "usage": turn.usage,
    }


def _status(turn: Turn | EndedTurn) -> str:
    return "ended" if isinstance(turn, EndedTurn) else "running" if turn.started else "queued"


def request_view(state: State, call: Call) -> JsonObject:
    run_id = call.extra.get("run_id")
    return {
        "requestId": call.request_id,
        "kind": call.kind,
        "turnId": state.turns[0].id,
        "callId": call.call_id,
        "toolName": call.tool_name,
        "args": call.args,
        "executor": call.executor,
        "claimed": call.claim is not None,
        "expiresAt": iso(call.expires_at),
        **({"runId": run_id} if run_id else {}),
    }
