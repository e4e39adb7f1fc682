"""The routes for AG-UI and AI SDK clients."""

from typing import Annotated

from fastapi import Path, Response

from turngate.access.policy import Action
from turngate.api.adapters.agui.adapter import AguiAdapter
from turngate.api.adapters.ai_sdk.adapter import AiSdkAdapter
from turngate.api.adapters.request_models import AguiRun, ChatRequest
from turngate.api.adapters.sse_events import agui_failure, ai_sdk_failure
from turngate.api.adapters.stream import FORK_INSTEAD, TurnStream
from turngate.api.rest.common import SESSION, InSession
from turngate.api.routing import Router
from turngate.api.streaming import sse
from turngate.protocol.errors import TurngateError

router = Router("Chat libraries")

_NODE_LOST = "the node that holds this session was lost; rejoin the turn"
_UI_MESSAGE_STREAM = sse.documented(
    None, "A UI message stream, which ends with `finish`, `abort` or `error`."
)


@router.route(
    "POST",
    SESSION + "/agui",
    Action.TAKE_PART,
    node_lost_event=agui_failure(_NODE_LOST, "unavailable"),
    responses=sse.documented(None, "AG-UI events, to `RUN_FINISHED` or `RUN_ERROR`."),
)
async def run_agui(context: InSession, body: AguiRun) -> Response:
    """The `url` of an AG-UI `HttpAgent`. It starts, continues or rejoins a turn, as the messages say."""
    return TurnStream(context, AguiAdapter(context, body))


@router.route(
    "POST",
    SESSION + "/chat",
    Action.TAKE_PART,
    node_lost_event=ai_sdk_failure(_NODE_LOST),
    responses=_UI_MESSAGE_STREAM,
)
async def send_chat(context: InSession, body: ChatRequest) -> Response:
    """The `api` of the AI SDK's `DefaultChatTransport`. It starts or continues a turn."""
    if body.trigger == "regenerate-message":
        raise TurngateError("invalid_request", f"trigger: cannot regenerate; {FORK_INSTEAD}")
    return TurnStream(context, AiSdkAdapter(body.messages, body.context))


@router.route(
    "GET",
    SESSION + "/chat/{chatId}/stream",
    Action.TAKE_PART,
    node_lost_event=ai_sdk_failure(_NODE_LOST),
    responses=_UI_MESSAGE_STREAM | {204: {"description": "No turn is running."}},
)
async def resume_chat(
    context: InSession,
    chat_id: Annotated[str, Path(alias="chatId", description="Any: a session is one chat.")],
) -> Response:
    """The running turn from its start, for the AI SDK's `resumeStream`."""
    if context.session.active_turn is None:
        await context.session.flush()
        return Response(status_code=204)
    return TurnStream(context, AiSdkAdapter())
