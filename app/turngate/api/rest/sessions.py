"""Sessions and their settings."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from turngate.api import request_models, response_models
from turngate.api.response_models import reply
from turngate.api.rest.common import SESSION, Admitted, IdempotencyKey, InSession
from turngate.protocol.errors import TurngateError
from turngate.sessions.machine.choices import NewSession

router = APIRouter(tags=["Sessions"])

MAX_METADATA_FILTERS = 16
_LIST_PARAMETERS = ("limit", "cursor", "owner")


@router.post("/v1/sessions", status_code=201, response_model=response_models.Session)
async def create_session(
    visit: Admitted, body: request_models.CreateSession | None = None, key: IdempotencyKey = None
) -> Response:
    """Users start a preset or the default; the operator may choose everything."""
    registry = visit.gateway.registry
    session_id = await registry.create(visit.caller, NewSession(**dict(body or ())), key)
    return reply(await registry.describe(session_id, visit.caller), 201)


@router.get("/v1/sessions", response_model=response_models.SessionPage)
async def list_sessions(
    visit: Admitted,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: str | None = None,
    owner: Annotated[str | None, Query(**request_models.USER_RULES)] = None,
) -> Response:
    """Most recently active first. `metadata.KEY=VALUE` keeps the sessions that have that entry."""
    metadata = {}
    for name, value in request.query_params.items():
        if name.startswith("metadata."):
            metadata[name.removeprefix("metadata.")] = value
        elif name not in _LIST_PARAMETERS:  # ignoring a misspelt filter would list everyone's sessions
            known = ", ".join(_LIST_PARAMETERS)
            raise TurngateError("invalid_request", f"{name[:64]}: unknown parameter ({known}, metadata.KEY)")
    if len(metadata) > MAX_METADATA_FILTERS:
        raise TurngateError("invalid_request", f"metadata: at most {MAX_METADATA_FILTERS} filters")
    async with visit.reading():
        return reply(await visit.gateway.registry.list(visit.caller, owner, metadata, cursor or None, limit))


@router.get(SESSION, response_model=response_models.Session)
async def get_session(visit: InSession) -> Response:
    """The session as of `seq`, with its open requests."""
    return reply(await visit.session.describe(visit.caller))


@router.patch(SESSION, response_model=response_models.Session)
async def update_session(visit: InSession, body: request_models.UpdateSession) -> Response:
    """Sets the title, the metadata or both. Keys that the operator set are read-only to users."""
    await visit.session.update(visit.caller, body.model_dump(exclude_unset=True))
    return reply(await visit.session.describe(visit.caller))


@router.delete(SESSION, status_code=204)
async def delete_session(visit: InSession) -> Response:
    """Ends its turns, closes its sockets and erases it. Its usage stays in the ledger."""
    await visit.gateway.registry.delete(visit.session)
    return Response(status_code=204)


@router.put(SESSION + "/model", response_model=response_models.Model)
async def set_model(visit: InSession, body: request_models.SetModel) -> Response:
    """For the turns that follow. Users pick from the listed models."""
    return reply(await visit.session.set_model(visit.caller, body.model))


@router.get(SESSION + "/tools", response_model=response_models.Tools)
async def get_tools(visit: InSession) -> Response:
    """The declarations, and the names and schemas that the model sees."""
    return reply(await visit.session.tools())


@router.put(SESSION + "/tools", response_model=response_models.Tools)
async def set_tools(visit: InSession, body: request_models.SetTools) -> Response:
    """Replaces the tools. For a user, those that the operator set stay as they are."""
    return reply(await visit.session.set_tools(visit.caller, body.tools))


@router.post(SESSION + "/reset", response_model=response_models.Tools)
async def reset_session(visit: InSession, body: request_models.Body | None = None) -> Response:
    """Empties the conversation. The settings and the log stay."""
    return reply(await visit.session.reset())


@router.post(SESSION + "/fork", status_code=201, response_model=response_models.Session)
async def fork_session(
    visit: InSession, body: request_models.Fork | None = None, key: IdempotencyKey = None
) -> Response:
    """A new session with the same owner, settings and conversation."""
    registry, before = visit.gateway.registry, body.before_turn_id if body else None
    async with visit.reading():
        session_id = await registry.fork(visit.caller, visit.session, before, key)
    return reply(await registry.describe(session_id, visit.caller), 201)
