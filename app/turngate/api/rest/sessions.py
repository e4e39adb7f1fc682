"""Sessions and their settings."""

from typing import Annotated

from fastapi import Query, Request

from turngate.access.policy import Action
from turngate.api import request_models
from turngate.api.rest.common import SESSION, Authorized, IdempotencyKey, InSession, unknown_parameter
from turngate.api.routing import RetryPolicy, Router
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_QUERY_LENGTH
from turngate.protocol.log_events import Rating
from turngate.sessions.fork import ForkPoint
from turngate.sessions.listing import Filters
from turngate.sessions.machine.choices import NewSession

router = Router("Sessions")

MAX_ENTRY_FILTERS = 16
_LIST_PARAMETERS = ("limit", "cursor", "owner", "agent", "q", "status", "rating")


@router.route("POST", "/v1/sessions", Action.OWN, status=201, retry=RetryPolicy.WITH_IDEMPOTENCY_KEY)
async def create_session(
    context: Authorized, body: request_models.CreateSession | None = None, key: IdempotencyKey = None
) -> views.Session:
    """Users start a preset or the default; the operator may choose everything."""
    asked = NewSession(**body.given() if body else {})
    session_id = await context.gateway.registry.create(context.caller, asked, key)
    return await context.gateway.listing.describe(session_id, context.caller)


@router.route("GET", "/v1/sessions", Action.OWN)
async def list_sessions(
    context: Authorized,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
    owner: Annotated[str | None, Query(**request_models.USER_RULES)] = None,
    agent: Annotated[str | None, Query(**request_models.USER_RULES)] = None,
    q: Annotated[str, Query(max_length=MAX_QUERY_LENGTH, description="Words of its title or messages.")] = "",
    status: views.SessionStatus | None = None,
    rating: Annotated[Rating | None, Query(description="One of its turns has this rating.")] = None,
) -> views.SessionPage:
    """Most recently active first. `metadata.KEY=` and `attributes.KEY=` keep those that have that entry."""
    entries: dict[str, dict[str, str]] = {"metadata": {}, "attributes": {}}
    for name, value in request.query_params.items():
        field, dot, key = name.partition(".")
        if dot and field in entries:
            entries[field][key] = value
            if len(entries[field]) > MAX_ENTRY_FILTERS:
                raise TurngateError("invalid_request", f"{field}: at most {MAX_ENTRY_FILTERS} filters")
        elif name not in _LIST_PARAMETERS:  # Ignoring a misspelt filter would list everyone's sessions.
            raise unknown_parameter(name, (*_LIST_PARAMETERS, "metadata.KEY", "attributes.KEY"))
    wanted = Filters(owner=owner, agent=agent, query=q.strip(), status=status, rating=rating, **entries)
    async with context.reading():
        return await context.gateway.listing.list(context.caller, wanted, cursor or None, limit)


@router.route("GET", SESSION, Action.READ)
async def get_session(context: InSession) -> views.Session:
    """The session as of `seq`, with its open requests."""
    return await context.session.describe(context.caller)


@router.route("PATCH", SESSION, Action.MANAGE)
async def update_session(context: InSession, body: request_models.UpdateSession) -> views.Session:
    """Sets the fields that are given. Metadata keys that the operator set are read-only to users."""
    await context.session.update(context.caller, body.given())
    return await context.session.describe(context.caller)


@router.route("DELETE", SESSION, Action.MANAGE, status=204)
async def delete_session(context: InSession) -> None:
    """Ends its turns, closes its sockets and erases it. Its usage stays in the ledger."""
    await context.gateway.registry.delete(context.session)


@router.route("PUT", SESSION + "/model", Action.MANAGE)
async def set_model(context: InSession, body: request_models.SetModel) -> views.Model:
    """For the turns that follow. Users pick from the listed models."""
    return await context.session.set_model(context.caller, body.model)


@router.route("GET", SESSION + "/tools", Action.READ)
async def get_tools(context: InSession) -> views.Tools:
    """The declarations, and the names and schemas that the model sees."""
    return await context.session.tools()


@router.route("PUT", SESSION + "/tools", Action.TAKE_PART)
async def set_tools(context: InSession, body: request_models.SetTools) -> views.Tools:
    """Replaces the tools. For a user, those that the operator set stay as they are."""
    return await context.session.set_tools(context.caller, body.tools)


@router.route("POST", SESSION + "/reset", Action.TAKE_PART)
async def reset_session(context: InSession, body: request_models.Body | None = None) -> views.Tools:
    """Empties the conversation. The settings and the log stay."""
    return await context.session.reset()


@router.route("POST", SESSION + "/truncate", Action.TAKE_PART)
async def truncate_session(context: InSession, body: request_models.Truncate) -> None:
    """Drops a turn and all later ones from the conversation. The log keeps them."""
    await context.session.truncate(body.before_turn_id)


@router.route("POST", SESSION + "/fork", Action.MANAGE, status=201, retry=RetryPolicy.WITH_IDEMPOTENCY_KEY)
async def fork_session(
    context: InSession, body: request_models.Fork | None = None, key: IdempotencyKey = None
) -> views.Session:
    """A new session with the same owner, settings and conversation."""
    point = ForkPoint(body.before_turn_id, body.through_turn_id) if body else ForkPoint()
    if None not in point:
        raise TurngateError("invalid_request", "give beforeTurnId or throughTurnId, not both")
    async with context.reading():
        session_id = await context.gateway.registry.fork(context.caller, context.session, point, key)
    return await context.gateway.listing.describe(session_id, context.caller)
