"""Exporting and erasing all that is kept of a user."""

import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Path, Response

from turngate.access.policy import Action
from turngate.api import request_models
from turngate.api.context import RequestContext
from turngate.api.responses import DownloadResponse
from turngate.api.rest.common import Authorized
from turngate.api.rest.tokens import outwait_revoked_jwts
from turngate.api.routing import Router
from turngate.protocol.utils.clock import iso
from turngate.sessions.users.export import UserExport, line

router = Router("Operation")

USER = "/v1/users/{user:path}"
"""A user's name may have a slash in it."""
User = Annotated[str, Path(**request_models.USER_RULES)]
_JSON_LINES = "application/x-ndjson"
_LINES = {
    "description": "One JSON object on each line.",
    "content": {_JSON_LINES: {"schema": {"type": "string"}}},
}
_HEADERS = {"Cache-Control": "no-store", "Content-Disposition": 'attachment; filename="export.jsonl"'}


@router.route("GET", USER + "/export", Action.OPERATE, responses={200: _LINES})
async def export_user(context: Authorized, user: User) -> Response:
    """Their sessions, messages, events, files and usage. A whole export's last line has the type `end`."""
    await context.gateway.store.ping()  # Once the reply has begun, a failure can only cut it short.
    return DownloadResponse(_export(context, user), headers=_HEADERS, media_type=_JSON_LINES)


async def _export(context: RequestContext, user: str) -> AsyncIterator[bytes]:
    gateway = context.gateway
    export = UserExport(gateway.store, gateway.listing, user)
    if context.from_node:
        async for lines in export.sessions(only_ephemeral=True):
            yield lines
        return
    yield line("user", user=user, exportedAt=iso(time.time()))
    elsewhere = [gateway.cluster.client.export_ephemeral(user)] if gateway.cluster else []
    for part in (export.sessions(), *elsewhere, export.usage()):
        async for lines in part:
            yield lines
    yield line("end")


@router.route("DELETE", USER, Action.OPERATE, status=204)
async def erase_user(context: Authorized, user: User) -> None:
    """Revokes their tokens, deletes their sessions and takes their name off the ledger, whose sums stay."""
    gateway = context.gateway
    await gateway.store.users.begin_erasure(user)
    await gateway.streams.end_revoked()
    await gateway.user_erasure.finish(user)
    await outwait_revoked_jwts(gateway.settings)
