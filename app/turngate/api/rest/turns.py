"""Turns, and the requests that they make."""

from collections.abc import Hashable
from typing import Annotated

from fastapi import Path, Response

from turngate.access.policy import Action
from turngate.api import request_models
from turngate.api.context import RequestContext
from turngate.api.responses import JsonResponse
from turngate.api.rest.common import SESSION, IdempotencyKey, InSession
from turngate.api.routing import RetryPolicy, Router
from turngate.protocol import views

router = Router("Turns")

TurnId = Annotated[str, Path(alias="turnId")]
RequestId = Annotated[str, Path(alias="requestId")]


async def accept_turn(
    context: RequestContext,
    body: request_models.StartTurn,
    key: str | None = None,
    socket: Hashable | None = None,
) -> views.Turn:
    return await context.session.start_turn(
        context.caller,
        body.input,
        context=body.context,
        model_settings=body.model_settings,
        output_schema=body.output_schema,
        origin="app" if body.origin == "app" else None,
        enforce_quota=bool(body.enforce_quota),
        run_at=body.start_time(),
        queue=body.if_busy == "queue",
        socket=socket,
        key=body.idempotency_key or key,
        replaces=body.replace_turn_id,
    )


async def read_turn(context: RequestContext, turn_id: str, *, once_ended: bool = False) -> views.Turn:
    if once_ended:
        await context.session.ended(turn_id)
    async with context.reading():
        return await context.session.turn(turn_id)


async def answer_tool(
    context: RequestContext, request_id: str, body: request_models.ToolAnswer, key: str | None
) -> None:
    await context.session.respond(
        context.caller,
        request_id,
        body.content,
        is_error=bool(body.is_error),
        details=body.details,
        context=body.context,
        key=key,
    )


@router.route(
    "POST",
    SESSION + "/turns",
    Action.TAKE_PART,
    status=202,
    retry=RetryPolicy.WITH_IDEMPOTENCY_KEY,
    responses={200: {"description": "With `wait`: the turn has ended."}},
)
async def start_turn(
    context: InSession, body: request_models.StartTurn, key: IdempotencyKey = None
) -> views.Turn | Response:
    """Answers once the turn is stored, or with `wait` once it has ended."""
    turn = await accept_turn(context, body, key)
    if not body.wait:
        return turn
    return JsonResponse(await read_turn(context, turn.turn_id, once_ended=True), 200)


@router.route("GET", SESSION + "/turns/{turnId}", Action.READ)
async def get_turn(context: InSession, turn_id: TurnId) -> views.Turn:
    """Its status, and its text and usage so far."""
    return await read_turn(context, turn_id)


@router.route("GET", SESSION + "/turns/{turnId}/model-requests", Action.OPERATE)
async def list_model_requests(
    context: InSession, turn_id: TurnId, cursor: str | None = None
) -> views.ModelRequests:
    """What the turn sent to its models, in the order in which the requests ended."""
    return await context.session.model_requests(turn_id, cursor)


@router.route("PUT", SESSION + "/turns/{turnId}/feedback", Action.TAKE_PART)
async def rate_turn(context: InSession, turn_id: TurnId, body: request_models.RateTurn) -> views.Done:
    """Replaces the rating and the comment of a turn that has ended."""
    async with context.reading():
        await context.session.rate(context.caller, turn_id, body.feedback())
    return views.Done()


@router.route("POST", SESSION + "/steer", Action.TAKE_PART)
async def steer_turn(
    context: InSession, body: request_models.Steer, key: IdempotencyKey = None
) -> views.Done:
    """Adds a message to the running turn. The model reads it before the turn completes."""
    await context.session.steer(context.caller, body.input, key=body.idempotency_key or key)
    return views.Done()


@router.route("POST", SESSION + "/interrupt", Action.TAKE_PART)
async def interrupt_turn(context: InSession, body: request_models.Interrupt | None = None) -> views.Done:
    """Ends that turn, even a scheduled one, or else the running one. Answers once it has ended."""
    await context.session.ended(await context.session.interrupt(body.turn_id if body else None))
    return views.Done()


@router.route(
    "POST", SESSION + "/tool-requests/{requestId}/claim", Action.TAKE_PART, retry=RetryPolicy.ALWAYS
)
async def claim_tool_request(
    context: InSession, request_id: RequestId, body: request_models.Claim
) -> views.Done:
    """Run the tool only if this succeeds. The claim lasts until `tool_timeout`."""
    await context.session.claim(context.caller, request_id, body.claim_key, None, body.approval or False)
    return views.Done()


@router.route(
    "POST", SESSION + "/tool-requests/{requestId}", Action.TAKE_PART, retry=RetryPolicy.IF_CLAIM_KEY
)
async def answer_tool_request(
    context: InSession, request_id: RequestId, body: request_models.ToolAnswer
) -> views.Done:
    """Gives the result to the model. A claimed request needs its `claimKey`."""
    await answer_tool(context, request_id, body, body.claim_key)
    return views.Done()


@router.route("POST", SESSION + "/permission-requests/{requestId}", Action.TAKE_PART)
async def answer_permission_request(
    context: InSession, request_id: RequestId, body: request_models.PermissionAnswer
) -> views.Done:
    """`allow_always` lasts for that tool in this session, and allows its other waiting calls."""
    await context.session.decide({request_id: body.answer()})
    return views.Done()
