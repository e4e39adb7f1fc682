"""Turns, and the requests that they make."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from turngate.api import request_models, response_models
from turngate.api.middleware.authorization import RequestContext
from turngate.api.response_models import reply
from turngate.api.rest.common import SESSION, IdempotencyKey, InSession
from turngate.protocol import views

router = APIRouter(tags=["Turns"])

RequestId = Annotated[str, Path(alias="requestId")]


async def accept_turn(
    visit: RequestContext, body: request_models.StartTurn, key: str | None = None
) -> views.Turn:
    queue, key = body.if_busy == "queue", body.idempotency_key or key
    return await visit.session.start_turn(
        visit.caller, body.input, context=body.context, queue=queue, key=key
    )


async def read_turn(visit: RequestContext, turn_id: str, *, once_ended: bool = False) -> views.Turn:
    if once_ended:
        await visit.session.ended(turn_id)
    async with visit.reading():
        return await visit.session.turn(turn_id)


async def answer_tool(
    visit: RequestContext, request_id: str, body: request_models.ToolAnswer, key: str | None
) -> None:
    is_error, details = bool(body.is_error), body.details
    await visit.session.respond(
        visit.caller, request_id, body.content, is_error=is_error, details=details, key=key
    )


@router.post(
    SESSION + "/turns",
    status_code=202,
    response_model=response_models.Turn,
    responses={200: {"model": response_models.Turn, "description": "With `wait`: the turn has ended."}},
)
async def start_turn(
    visit: InSession, body: request_models.StartTurn, key: IdempotencyKey = None
) -> Response:
    """Answers once the turn is stored, or with `wait` once it has ended."""
    turn = await accept_turn(visit, body, key)
    if not body.wait:
        return reply(turn, 202)
    return reply(await read_turn(visit, turn.turn_id, once_ended=True))


@router.get(SESSION + "/turns/{turnId}", response_model=response_models.Turn)
async def get_turn(visit: InSession, turn_id: Annotated[str, Path(alias="turnId")]) -> Response:
    """Its status, and its text and usage so far."""
    return reply(await read_turn(visit, turn_id))


@router.post(SESSION + "/steer", response_model=response_models.Done)
async def steer_turn(visit: InSession, body: request_models.Steer, key: IdempotencyKey = None) -> Response:
    """Adds a message to the running turn. The model reads it before the turn completes."""
    await visit.session.steer(visit.caller, body.input, key=body.idempotency_key or key)
    return reply({})


@router.post(SESSION + "/interrupt", response_model=response_models.Done)
async def interrupt_turn(visit: InSession, body: request_models.Interrupt | None = None) -> Response:
    """Ends that turn, or else the running one, and answers once it has ended."""
    await visit.session.ended(await visit.session.interrupt(body.turn_id if body else None))
    return reply({})


@router.post(SESSION + "/tool-requests/{requestId}/claim", response_model=response_models.Done)
async def claim_tool_request(visit: InSession, request_id: RequestId, body: request_models.Claim) -> Response:
    """Run the tool only if this succeeds. The claim lasts until `tool_timeout`."""
    await visit.session.claim(visit.caller, request_id, body.claim_key)
    return reply({})


@router.post(SESSION + "/tool-requests/{requestId}", response_model=response_models.Done)
async def answer_tool_request(
    visit: InSession, request_id: RequestId, body: request_models.ToolAnswer
) -> Response:
    """Gives the result to the model. A claimed request needs its `claimKey`."""
    await answer_tool(visit, request_id, body, body.claim_key)
    return reply({})


@router.post(SESSION + "/permission-requests/{requestId}", response_model=response_models.Done)
async def answer_permission_request(
    visit: InSession, request_id: RequestId, body: request_models.PermissionAnswer
) -> Response:
    """`allow_always` lasts for that tool in this session."""
    await visit.session.decide(request_id, body.decision)
    return reply({})
