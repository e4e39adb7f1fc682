"""A session's log, as events and as a conversation."""

from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import Header, Query, Request, Response
from msgspec import Raw

from turngate.access.policy import Action
from turngate.api.responses import JsonResponse
from turngate.api.rest.common import SESSION, InSession
from turngate.api.routing import Router
from turngate.api.streaming import sse
from turngate.protocol import views
from turngate.protocol.utils.give_way import give_way
from turngate.sessions.log.feed import Subscription

router = Router("Events")


@router.route("GET", SESSION + "/messages", Action.READ)
async def list_messages(
    context: InSession,
    before: Annotated[str | None, Query(description="A `nextCursor`, or a message's id.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> views.MessagePage:
    """The newest page of the conversation since the last reset, oldest first, as of `seq`."""
    async with context.reading():
        return await context.session.messages(before or None, limit)


@router.route("GET", SESSION + "/events", Action.READ, responses=sse.documented("Frame"))
async def list_events(
    context: InSession,
    request: Request,
    after: Annotated[str, Query(description="The last `seq` that the client has.")] = "0",
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID", description="Beats `after`.")] = None,
) -> views.EventPage | Response:
    """A page of frames; or, with `Accept: text/event-stream`, all of them and then live ones."""
    streaming = sse.MEDIA_TYPE in request.headers.get("accept", "").lower()
    cursor = await context.session.cursor((streaming and last_event_id) or after)
    if streaming:
        return sse.EventStream(context, _stream(context.session.subscribe(cursor)))
    async with context.reading():
        frames, seq = await context.session.events(cursor, limit)
    # The frames are stored as JSON, so the page is put together without decoding them.
    await give_way(sum(map(len, frames)))
    return JsonResponse({"events": list(map(Raw, frames)), "seq": seq})


async def _stream(subscription: Subscription) -> AsyncGenerator[bytes]:
    with subscription:
        while True:
            frames = await subscription.next()
            first = subscription.cursor - len(frames) + 1
            yield b"".join(b"id: %d\ndata: %b\n\n" % event for event in enumerate(frames, first))
