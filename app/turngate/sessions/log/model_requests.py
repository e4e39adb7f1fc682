"""Puts the bodies of model requests together again from their stored pieces."""

import asyncio
from typing import Any

from turngate.protocol import views
from turngate.protocol.jsonio import encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.models.requests import BodyPiece, SentRequest
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine import records
from turngate.store.base import DamagedError

_PIECES_PER_PAUSE = 128


async def read_page(archive: Archive, accepted_seq: int, skip: int) -> views.ModelRequests:
    """The requests of the turn that was accepted at that `seq`, after its first `skip`."""
    found: list[views.ModelRequest] = []
    pieces: dict[str, BodyPiece] = {}
    size = count = 0
    async for request in archive.scan(records.numbered(records.MODEL_REQUEST, accepted_seq), SentRequest):
        if size >= MAX_MESSAGE_BYTES:
            return views.ModelRequests(found, str(count))
        count += 1
        if count <= skip:
            continue
        for key, last in request.chains.items():
            values = await _read_chain(archive, last, pieces)
            request.body[key] = values[0] if request.body[key] is None else values
        found.append(views.ModelRequest(request.model, request.body))
        size += len(encode(request.body))
    return views.ModelRequests(found)


async def known_pieces(archive: Archive) -> list[str]:
    """The names of stored pieces of the session's last request, which a runtime need not report again."""
    last = await archive.last(records.MODEL_REQUEST, SentRequest)
    return last.landmarks if last else []


async def _read_chain(archive: Archive, name: str, pieces: dict[str, BodyPiece]) -> list[Any]:
    values = []
    while name:
        if name not in pieces:
            if (piece := await archive.record(records.BODY_PIECE + name, BodyPiece)) is None:
                raise DamagedError
            pieces[name] = piece
            if len(pieces) % _PIECES_PER_PAUSE == 0:
                await asyncio.sleep(0)
        values.append(pieces[name].value)
        name = pieces[name].previous
    return values[::-1]
