"""What a back end uses: tokens, server-tool requests, usage, and the runtimes on offer."""

import dataclasses
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from turngate.access.policy import may_use
from turngate.api import request_models, response_models
from turngate.api.middleware.authorization import running_gateway
from turngate.api.response_models import reply
from turngate.api.rest.common import Admitted
from turngate.api.streaming import sse
from turngate.protocol.clock import iso
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.sessions.queries import whole_number
from turngate.store.base import UsageRow

router = APIRouter(tags=["Operation"])


@router.get("/v1/runtimes", response_model=response_models.Runtimes)
async def list_runtimes(visit: Admitted) -> Response:
    """The runtimes, models and presets that this caller may use."""
    services, settings = visit.gateway.services, visit.gateway.settings
    runtimes: list[JsonObject] = []
    for name, config in settings.runtimes.items():
        pool = services.pools[name]
        shown = {"name": name, "kind": config.kind, "models": services.catalog.listed}
        more: JsonObject = {"capabilities": pool.capabilities or {}}
        if visit.caller.operator:
            more["processes"] = [dataclasses.asdict(process) for process in pool.processes()]
        if may_use(visit.caller, config):
            runtimes.append(shown | more)
    usable, default = {runtime["name"] for runtime in runtimes}, next(iter(settings.runtimes))
    agents = [
        {"name": name} for name, agent in settings.agents.items() if (agent.runtime or default) in usable
    ]
    return reply({"runtimes": runtimes, "agents": agents, "defaultModel": services.catalog.default_model})


@router.get(
    "/v1/requests",
    response_class=Response,
    responses={200: {"content": {sse.MEDIA_TYPE: {"schema": {"type": "string"}}}}},
)
async def stream_server_requests(visit: Admitted) -> Response:
    """Every open server-tool request and then each new one, with its `sessionId` and `owner`."""
    visit.gateway.services.check_open()
    return sse.EventStream(visit, visit.gateway.server_requests(own=visit.forwarded))


@router.get("/v1/usage", response_model=response_models.UsagePage)
async def list_usage(
    visit: Admitted,
    owner: Annotated[str | None, Query(**request_models.USER_RULES)] = None,
    cursor: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Response:
    """One entry for each turn that ran, oldest first. Entries never change, and outlive their session."""
    rows = await visit.gateway.store.usage.ledger(owner, whole_number(cursor or "0", "cursor"), limit + 1)
    entries = [_usage_entry(position, row) for position, row in rows[:limit]]
    return reply({"usage": entries, "nextCursor": entries[-1]["cursor"] if len(rows) > limit else None})


@router.post("/v1/tokens", status_code=201, response_model=response_models.Token)
async def mint_token(visit: Admitted, body: request_models.MintToken) -> Response:
    """A token for a user's browser or app. With `sessionId` it is good for that session alone."""
    gateway = visit.gateway
    if body.session_id is not None and await gateway.registry.owner(body.session_id) != body.user:
        raise TurngateError("invalid_request", "sessionId: that session's owner is not this user")
    lifetime = body.expires_in or request_models.TOKEN_LIFETIME
    token, expires_at = await gateway.tokens.mint(body.user, body.session_id, lifetime)
    response = reply({"token": token, "expiresAt": iso(expires_at)}, 201)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.post("/v1/sign-in", response_model=response_models.Token)
async def sign_in(request: Request, body: request_models.SignIn) -> Response:
    """Trades the code in the link that `turngate serve` prints for a token with the operator's rights."""
    token, expires_at = running_gateway(request.app.state).sign_in.redeem(body.code)
    response = reply({"token": token, "expiresAt": iso(expires_at)})
    response.headers["Cache-Control"] = "no-store"
    return response


@router.delete("/v1/tokens", status_code=204)
async def revoke_tokens(
    visit: Admitted, user: Annotated[str, Query(**request_models.USER_RULES)]
) -> Response:
    """Revokes every token minted for this user so far, and ends the streams that use them."""
    await visit.gateway.store.tokens.revoke(user)
    await visit.gateway.streams.end_revoked()
    return Response(status_code=204)


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(visit: Admitted) -> Response:
    """This node's, in Prometheus's text format."""
    return Response(generate_latest(visit.gateway.services.metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _usage_entry(position: int, row: UsageRow) -> JsonObject:
    about = {"owner": row.owner, "sessionId": row.session_id, "turnId": row.turn_id, "model": row.model}
    counts: JsonObject = msgspec.to_builtins(row.usage)
    return about | {"at": iso(row.at), **counts, "estimated": row.estimated, "cursor": str(position)}
