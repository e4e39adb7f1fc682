"""The routes for AG-UI and AI SDK clients."""

from typing import Annotated

from fastapi import Path, Query, Response

from turngate.access.policy import Action
from turngate.api.adapters.agui.adapter import AguiAdapter
from turngate.api.adapters.ai_sdk.adapter import AiSdkAdapter
from turngate.api.adapters.ai_sdk.history import read_chat
from turngate.api.adapters.request_models import AguiRun, ChatRequest
from turngate.api.adapters.sse_events import agui_failure, ai_sdk_failure
from turngate.api.adapters.stream import TurnStream, handed_requests
from turngate.api.rest.common import SESSION, InSession
from turngate.api.routing import Router
from turngate.api.streaming import sse
from turngate.protocol import views
from turngate.protocol.limits import MAX_POSTED_HISTORY_BYTES
from turngate.sessions.commands.queries import whole_number

router = Router("Chat libraries")

_NODE_LOST = "the node that holds this session was lost; rejoin the turn"
_UI_MESSAGE_STREAM = sse.documented(
    None, "A UI message stream, which ends with `finish`, `abort` or `error`."
)


@router.route(
    "POST",
    SESSION + "/agui",
    Action.TAKE_PART,
    max_body=MAX_POSTED_HISTORY_BYTES,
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
    max_body=MAX_POSTED_HISTORY_BYTES,
    node_lost_event=ai_sdk_failure(_NODE_LOST),
    responses=_UI_MESSAGE_STREAM,
)
async def send_chat(context: InSession, body: ChatRequest) -> Response:
    """The `api` of the AI SDK's `DefaultChatTransport`. It starts, replaces or continues a turn."""
    return TurnStream(context, AiSdkAdapter(body))


@router.route("GET", SESSION + "/chat", Action.READ)
async def get_chat(
    context: InSession,
    before: Annotated[str | None, Query(description="A `nextCursor`.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="In turns.")] = 500,
) -> views.ChatPage:
    """The newest page of the conversation, as `messages` for the AI SDK's `useChat`."""
    cursor = whole_number(before, "before") if before else None
    async with context.reading():
        handed = handed_requests(context.session, AiSdkAdapter.name)
        return await read_chat(context.session, cursor, limit, handed)


@router.route(
    "GET",
    SESSION + "/chat/{chatId}/stream",
    Action.TAKE_PART,
    node_lost_event=ai_sdk_failure(_NODE_LOST),
    responses=_UI_MESSAGE_STREAM | {204: {"description": "There is nothing to add to `GET /chat`."}},
)
async def resume_chat(
    context: InSession,
    chat_id: Annotated[str, Path(alias="chatId", description="Any: a session is one chat.")],
) -> Response:
    """The running turn from its start, or else an answer that was cut off, for `resumeStream`."""
    session, adapter = context.session, AiSdkAdapter()
    adapter.anchor_id = session.active_turn.id if session.active_turn else await session.undelivered_turn()
    # No chunk can show a call as the page's to answer without making the page run it.
    if handed_requests(session, adapter.name) or adapter.anchor_id is None:
        await session.flush()
        return Response(status_code=204)
    return TurnStream(context, adapter)
