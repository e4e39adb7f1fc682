"""All that is kept of one user, as JSON lines. It is read from the store a page at a time."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Raw

from turngate.access.caller import OPERATOR
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode
from turngate.sessions.files.stored import stored_files
from turngate.sessions.listing import Listing
from turngate.sessions.log.stored_session import StoredSession, read_stored
from turngate.sessions.machine import records
from turngate.sessions.machine.turn_records import HistoryEdit
from turngate.sessions.views import usage_entry
from turngate.store.base import DamagedError
from turngate.store.interfaces import Store

_PAGE = 1000
_PAGE_BYTES = 256 * 1024


def line(kind: str, **fields: Any) -> bytes:
    return encode({"type": kind, **fields}) + b"\n"


class UserExport:
    def __init__(self, store: Store, listing: Listing, user: str) -> None:
        self._store = store
        self._listing = listing
        self._user = user

    async def sessions(self, *, only_ephemeral: bool = False) -> AsyncIterator[bytes]:
        """Those that this node can read, which leaves out the ephemeral sessions of other nodes."""
        for session_id in await self._store.users.session_ids(self._user, only_ephemeral=only_ephemeral):
            try:
                if session := await read_stored(self._store, session_id):
                    async for lines in self._session(session_id, session):
                        yield lines
            except DamagedError:
                yield line("damaged", sessionId=session_id)
            except TurngateError as error:
                if error.kind != "not_found":  # Otherwise it was deleted meanwhile.
                    raise
            await asyncio.sleep(0)

    async def usage(self) -> AsyncIterator[bytes]:
        after = 0
        while page := await self._store.usage.ledger(self._user, after, _PAGE):
            yield b"".join(line("usage", usage=usage_entry(*entry)) for entry in page)
            after = page[-1][0]

    async def _session(self, session_id: str, session: StoredSession) -> AsyncIterator[bytes]:
        def of_session(kind: str, value: Any) -> bytes:
            return line(kind, sessionId=session_id, **{kind: value})

        archive, state = session.archive, session.state
        yield of_session("session", await self._listing.describe(session_id, OPERATOR, ask=False))
        async for message in archive.oldest_first():
            yield of_session("message", message)
        for turn_id in (*(turn.id for turn in state.turns), *(turn.id for turn in state.scheduled)):
            if given := await archive.record(records.INPUT + turn_id, records.TurnInput):
                yield of_session(
                    "input", {"turnId": turn_id, "input": given.content, "context": given.context}
                )
        async for edit in archive.scan(records.HISTORY, HistoryEdit):
            if edit.messages:
                yield of_session("history", {"turnId": edit.turn_id, "messages": edit.messages})
        after = 0
        while (after := archive.gaps.skip(after)) < session.seq:
            frames = await archive.read(after, min(_PAGE, session.seq - after), _PAGE_BYTES)
            if not frames:
                return
            yield b"".join(of_session("event", Raw(frame)) for frame in frames)
            after += len(frames)
            await asyncio.sleep(0)
        async for file, chunks in stored_files(self._store.sessions, session_id):
            about = {"filename": file.filename, "mediaType": file.reading.media_type, "size": file.size}
            yield of_session("file", {"fileId": file.id, **about})
            async for chunk in chunks:
                yield of_session("fileData", {"fileId": file.id, "base64": chunk})
