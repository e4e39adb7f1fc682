"""Makes the API's replies, which `turngate.protocol.views` defines, from a session's records."""

import msgspec

from turngate.protocol import views
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.records import Call, OpenTurn, ScheduledTurnRecord, State
from turngate.sessions.machine.tools.approvals import allowed_tools
from turngate.sessions.machine.turn_records import EndedTurn
from turngate.store.base import UsageRow


def tools_view(config: Config) -> views.Tools:
    """Schemas stay encoded, because decoding those of a page of sessions could take gigabytes."""
    specs = [*config.own_tools, *(tool.spec(encoded=True) for tool in config.offered)]
    return views.Tools(
        tools=[tool.for_caller(encoded=True) for tool in config.offered],
        advertised=[spec["function"]["name"] for spec in specs],
        tool_specs=specs,
    )


def session_view(session_id: str, config: Config, state: State, seq: int, *, operator: bool) -> views.Session:
    turn = state.turns[0] if state.turns else None
    pending = [request_view(state, call) for call in state.calls if call.request_id]
    return (views.OperatorSession if operator else views.Session)(
        id=session_id,
        agent=config.agent,
        runtime=config.runtime,
        model=config.model,
        model_settings=config.model_settings,
        status="idle" if turn is None else "waiting" if pending else "running" if turn.started else "queued",
        title=config.title,
        preview=state.preview or None,
        metadata=config.metadata,
        attributes=config.attributes,
        owner=config.owner,
        active_turn_id=turn.id if turn else None,
        scheduled_turns=[
            views.ScheduledTurn(each.id, views.encoded_time(each.run_at)) for each in state.scheduled
        ],
        pending=pending,
        allowed_tools=allowed_tools(state),
        seq=seq,
        usage=state.usage + turn.usage if turn else state.usage,
        subagents=config.subagents,
        permissions=config.permissions,
        ephemeral=config.ephemeral,
        created_at=views.encoded_time(config.created_at),
        updated_at=views.encoded_time(state.updated_at),
        system_prompt=config.system_prompt if operator else None,
        **msgspec.structs.asdict(tools_view(config)),
    )


def turn_view(turn: OpenTurn | EndedTurn) -> views.Turn:
    """The view without its text and output, which have to be read from the log."""
    ending = turn.ending if isinstance(turn, EndedTurn) else None
    return views.Turn(
        turn_id=turn.id,
        status="ended" if isinstance(turn, EndedTurn) else "running" if turn.started else "queued",
        stop_reason=ending.stop_reason if ending else None,
        error=ending.error if ending else None,
        retryable=bool(ending and ending.retryable),
        text="",
        usage=turn.usage,
        finish_reason=ending.finish_reason if ending else None,
        finish_detail=ending.finish_detail if ending else None,
        model=turn.model,
    )


def scheduled_turn_view(turn: ScheduledTurnRecord) -> views.Turn:
    unstarted = turn_view(OpenTurn(turn.id, turn.seq, turn.run_at))
    return msgspec.structs.replace(unstarted, status="scheduled", run_at=views.encoded_time(turn.run_at))


def request_view(state: State, call: Call) -> views.Request:
    return views.Request(
        request_id=call.request_id or "",
        kind=call.kind,
        turn_id=state.turns[0].id,
        call_id=call.call_id,
        tool_name=call.tool_name,
        args=call.args,
        executor=call.executor,
        claimed=call.claim is not None,
        expires_at=views.encoded_time(call.expires_at),
        run_id=call.run_id,
    )


def server_request_view(log: Outbox, call: Call) -> views.ServerRequest:
    fields = msgspec.structs.asdict(request_view(log.state, call))
    fields.update(session_id=log.session_id, owner=log.config.owner, attributes=log.config.attributes)
    fields.update(traceparent=log.traceparent(call))
    return views.ServerRequest(**fields)


def usage_entry(position: int, row: UsageRow) -> views.UsageEntry:
    return views.UsageEntry(
        owner=row.owner,
        session_id=row.session_id,
        turn_id=row.turn_id,
        model=row.model,
        at=views.encoded_time(row.at),
        estimated=row.estimated,
        cost=row.cost,
        attributes=dict(row.attributes),
        cursor=str(position),
        **msgspec.structs.asdict(row.usage),
    )
