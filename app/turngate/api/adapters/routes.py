"""The routes for AG-UI and AI SDK clients."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from turngate.api.adapters.agui.adapter import AguiAdapter
from turngate.api.adapters.ai_sdk.adapter import AiSdkAdapter
from turngate.api.adapters.request_models import AguiRun, ChatRequest
from turngate.api.adapters.stream import FORK_INSTEAD, TurnStream
from turngate.api.rest.common import SESSION, InSession
from turngate.api.streaming import sse
from turngate.protocol.errors import TurngateError

router = APIRouter(tags=["Chat libraries"], default_response_class=Response)


def _stream_of(what: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": what, "content": {sse.MEDIA_TYPE: {"schema": {"type": "string"}}}}}


_UI_MESSAGE_STREAM = _stream_of("A UI message stream, which ends with `finish`, `abort` or `error`.")


@router.post(SESSION + "/agui", responses=_stream_of("AG-UI events, to `RUN_FINISHED` or `RUN_ERROR`."))
async def run_agui(context: InSession, body: AguiRun) -> Response:
    """The `url` of an AG-UI `HttpAgent`. It starts, continues or rejoins a turn, as the messages say."""
    return TurnStream(context, AguiAdapter(context, body))


@router.post(SESSION + "/chat", responses=_UI_MESSAGE_STREAM)
async def send_chat(context: InSession, body: ChatRequest) -> Response:
    """The `api` of the AI SDK's `DefaultChatTransport`. It starts or continues a turn."""
    if body.trigger == "regenerate-message":
        raise TurngateError("invalid_request", f"trigger: cannot regenerate; {FORK_INSTEAD}")
    return TurnStream(context, AiSdkAdapter(body.messages, body.context))


@router.get(
    SESSION + "/chat/{chatId}/stream",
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
