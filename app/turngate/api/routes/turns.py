"""Turns, and the requests that they make."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from turngate.api import bodies, replies
from turngate.api.gate import Visit
from turngate.api.replies import reply
from turngate.api.routes.common import SESSION, IdempotencyKey, InSession
from turngate.protocol.jsonio import JsonObject
from turngate.sessions import commands, queries

router = APIRouter(tags=["Turns"])

RequestId = Annotated[str, Path(alias="requestId")]


async def accept_turn(visit: Visit, body: bodies.StartTurn, key: str | None = None) -> JsonObject:
    queue, key = body.if_busy == "queue", body.idempotency_key or key
    return await commands.start_turn(
        visit.session, visit.caller, body.input, context=body.context, queue=queue, key=key
    )


async def read_turn(visit: Visit, turn_id: str, *, once_ended: bool = False) -> JsonObject:
    if once_ended:
        await visit.session.ended(turn_id)
    async with visit.reading():
        return await queries.turn(visit.session, turn_id)


async def answer_tool(visit: Visit, request_id: str, body: bodies.ToolAnswer, key: str | None) -> None:
    is_error, details = bool(body.is_error), body.details
    await commands.respond(
        visit.session, visit.caller, request_id, body.content, is_error=is_error, details=details, key=key
    )


@router.post(
    SESSION + "/turns",
    status_code=202,
    response_model=replies.Turn,
    responses={200: {"model": replies.Turn, "description": "With `wait`: the turn has ended."}},
)
async def start_turn(visit: InSession, body: bodies.StartTurn, key: IdempotencyKey = None) -> Response:
    """Answers once the turn is stored, or with `wait` once it has ended."""
    turn = await accept_turn(visit, body, key)
    if not body.wait:
        return reply(turn, 202)
    return reply(await read_turn(visit, turn["turnId"], once_ended=True))


@router.get(SESSION + "/turns/{turnId}", response_model=replies.Turn)
async def get_turn(visit: InSession, turn_id: Annotated[str, Path(alias="turnId")]) -> Response:
    """Its status, and its text and usage so far."""
    return reply(await read_turn(visit, turn_id))


@router.post(SESSION + "/steer", response_model=replies.Done)
async def steer_turn(visit: InSession, body: bodies.Steer) -> Response:
    """Adds a message to the running turn. The model reads it before the turn completes."""
    await commands.steer(visit.session, visit.caller, body.input)
    return reply({})


@router.post(SESSION + "/interrupt", response_model=replies.Done)
async def interrupt_turn(visit: InSession, body: bodies.Interrupt | None = None) -> Response:
    """Ends that turn, or else the running one, and answers once it has ended."""
    await visit.session.ended(await commands.interrupt(visit.session, body.turn_id if body else None))
    return reply({})


@router.post(SESSION + "/tool-requests/{requestId}/claim", response_model=replies.Done)
async def claim_tool_request(visit: InSession, request_id: RequestId, body: bodies.Claim) -> Response:
    """Run the tool only if this succeeds. The claim lasts until `tool_timeout`."""
    await commands.claim(visit.session, visit.caller, request_id, body.claim_key)
    return reply({})


@router.post(SESSION + "/tool-requests/{requestId}", response_model=replies.Done)
async def answer_tool_request(visit: InSession, request_id: RequestId, body: bodies.ToolAnswer) -> Response:
    """Gives the result to the model. A claimed request needs its `claimKey`."""
    await answer_tool(visit, request_id, body, body.claim_key)
    return reply({})


@router.post(SESSION + "/permission-requests/{requestId}", response_model=replies.Done)
async def answer_permission_request(
    visit: InSession, request_id: RequestId, body: bodies.PermissionAnswer
) -> Response:
    """`allow_always` lasts for that tool in this session."""
    await commands.decide(visit.session, request_id, body.decision)
    return reply({})
