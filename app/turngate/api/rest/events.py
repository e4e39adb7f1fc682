"""A session's log, as events and as a conversation."""

from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from turngate.api import response_models
from turngate.api.response_models import reply
from turngate.api.rest.common import SESSION, InSession
from turngate.api.streaming import sse
from turngate.sessions.log.feed import Subscription

router = APIRouter(tags=["Events"])


@router.get(SESSION + "/messages", response_model=response_models.MessagePage)
async def list_messages(
    visit: InSession,
    before: Annotated[str | None, Query(description="A `nextCursor`, or a message's id.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The newest page of the conversation since the last reset, oldest first, as of `seq`."""
    async with visit.reading():
        return reply(await visit.session.messages(before or None, limit))


@router.get(
    SESSION + "/events",
    response_model=response_models.EventPage,
    responses={200: {"content": {sse.MEDIA_TYPE: {"schema": {"type": "string"}}}}},
)
async def list_events(
    visit: InSession,
    request: Request,
    after: Annotated[str, Query(description="The last `seq` that the client has.")] = "0",
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID", description="Beats `after`.")] = None,
) -> Response:
    """A page of frames; or, with `Accept: text/event-stream`, all of them and then live ones."""
    streaming = sse.MEDIA_TYPE in request.headers.get("accept", "").lower()
    cursor = await visit.session.cursor((streaming and last_event_id) or after)
    if streaming:
        return sse.EventStream(visit, _stream(visit.session.subscribe(cursor)))
    async with visit.reading():
        frames, seq = await visit.session.events(cursor, limit)
    return response_models.JsonReply(b'{"events":[%b],"seq":%d}' % (b",".join(frames), seq))


async def _stream(subscription: Subscription) -> AsyncGenerator[bytes]:
    with subscription:
        while True:
            frames = await subscription.next()
            first = subscription.cursor - len(frames) + 1
            yield b"".join(b"id: %d\ndata: %b\n\n" % event for event in enumerate(frames, first))
