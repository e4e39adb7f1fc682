"""A session's stored files. A file is the chunks of its bytes, those of a PDF's text, and then its record.

The log and the other records hold only a reference to a file, a `FilePart`. The table `session_files` says
which sessions have a file, and every read checks it.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.files.readers import BINARY, Reading
from turngate.protocol.conversation.parts import FilePart, FileReference, ImagePart
from turngate.protocol.conversation.uploads import CHUNK_BYTES, chunks_of, decode_data_url
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest, is_id
from turngate.protocol.jsonio import encode
from turngate.sessions.log.archive import decode_record
from turngate.store.interfaces import SessionStore

if TYPE_CHECKING:
    from turngate.sessions.lifecycle import SessionLifecycle

FILE_OVERHEAD_BYTES = 1024
"""A file counts as this much more than its size, for its rows and its record."""
WORKSPACE_STEP_BYTES = 256 * 1024
"""A smaller change in a workspace's size is not worth a commit."""
_RECORD, _DATA, _TEXT = "record", "data/", "text/"


class StoredFile(Struct, omit_defaults=True):
    """This is a released format, like the types of `machine/records.py`."""

    id: str
    filename: str
    size: int
    reading: Reading
    """What inspecting the file found. A PDF's text is stored apart, and has `text_size` bytes."""
    text_size: int = 0

    @property
    def is_image(self) -> bool:
        return self.reading.media_type.startswith("image/")

    @property
    def part(self) -> FilePart:
        return FilePart(FileReference(self.id, self.filename, self.reading.media_type, self.size))


class SessionFiles:
    def __init__(self, session: "SessionLifecycle") -> None:
        self.lock = asyncio.Lock()
        """Held while a file is written, while a fork takes the files, and while the session is erased."""
        self._session = session
        self._store = session.resources.store.sessions

    async def add(self, caller: Caller, filename: str, data: bytes, *, any_kind: bool) -> StoredFile:
        """Store a file and wait for the disk, or refuse it by name. A repeat stores nothing.

        With `any_kind`, a file that no model could read is taken too.
        """
        session, resources = self._session, self._session.resources
        file_id = await self._id_of(filename, data)
        if earlier := await self.find(file_id):
            return earlier
        await resources.quotas.check_bytes(caller)
        reading = await resources.file_inspector.inspect(session.owner_or_id, data)
        if reading.problem and any_kind:
            reading = Reading(BINARY)
        elif reading.problem:
            raise TurngateError("invalid_request", f"'{filename}' {reading.problem}")
        text = reading.text.encode()
        file = StoredFile(file_id, filename, len(data), replace(reading, text=""), len(text))
        await self._write(caller, file, data, text)
        return file

    async def add_inline_image(self, image: ImagePart) -> StoredFile:
        """Store an image that is in the log, so that histories and forks can refer to it."""
        data = await asyncio.to_thread(decode_data_url, image.url)
        file = StoredFile(await self._id_of("", data), "image", len(data), Reading(image.media_type))
        await self._write(None, file, data, b"")
        return file

    async def find(self, file_id: str) -> StoredFile | None:
        data = is_id(file_id) and await self._store.read_file(self._session.id, file_id, _RECORD)
        return decode_record(data, StoredFile) if data else None

    async def get(self, file_id: str) -> StoredFile:
        if file := await self.find(file_id):
            return file
        raise _no_such_file()

    def data(self, file: StoredFile, limit: int | None = None) -> AsyncIterator[bytes]:
        """The file's chunks, as far as those that hold its first `limit` bytes."""
        size = file.size if limit is None else min(file.size, limit)
        return _chunks(self._store, self._session.id, file.id, _DATA, size)

    def pdf_text(self, file: StoredFile, limit: int) -> AsyncIterator[bytes]:
        return _chunks(self._store, self._session.id, file.id, _TEXT, min(file.text_size, limit))

    def max_text_bytes(self) -> int:
        """The most text that the files of one message may give the session's model."""
        resources = self._session.resources
        return resources.catalog.file_text_bytes(self._session.config.model, resources.limits.file_text_bytes)

    async def _id_of(self, filename: str, data: bytes) -> str:
        """The same file gets the same id again, but only in the same session."""
        content = await asyncio.to_thread(hashlib.sha256, data)
        return "file_" + digest(self._session.id, filename, content.hexdigest())[:32]

    async def _write(self, caller: Caller | None, file: StoredFile, data: bytes, text: bytes) -> None:
        """The bytes are counted before they are written, so that no two uploads are given the same room."""
        session, size = self._session, len(data) + len(text) + FILE_OVERHEAD_BYTES
        async with self.lock:
            if await self.find(file.id):
                return
            session.check()
            if caller is None:
                self.count(size)
            else:
                async with session.resources.quotas.new_file(caller, size):
                    self.count(size)
                    await session.flush()
            try:
                session.check_memory(size)
                await self._store.write_file(session.id, file.id, _named_chunks(file, data, text))
            except BaseException:
                self.count(-size)
                raise

    def count(self, size: int) -> None:
        """Add to the bytes that the session's files take of its owner's `bytes_per_user`."""
        self._session.state.file_bytes += size
        self._session.state.size += size
        self._session.log.touch()

    def count_workspace(self, size: int) -> None:
        """Note the size that the session's workspace has now. It counts towards that limit too."""
        state = self._session.state
        if not self._session.refusal and abs(size - state.workspace_bytes) >= WORKSPACE_STEP_BYTES:
            state.size, state.workspace_bytes = state.size + size - state.workspace_bytes, size
            self._session.log.touch()


async def stored_files(
    store: SessionStore, session_id: str
) -> AsyncIterator[tuple[StoredFile, AsyncIterator[bytes]]]:
    """Each whole file of a session that need not be loaded, with the chunks of its bytes."""
    for file_id in await store.file_ids(session_id):
        if record := await store.read_file(session_id, file_id, _RECORD):
            file = decode_record(record, StoredFile)
            yield file, _chunks(store, session_id, file_id, _DATA, file.size)


async def _chunks(
    store: SessionStore, session_id: str, file_id: str, prefix: str, size: int
) -> AsyncIterator[bytes]:
    for number in range(-(-size // CHUNK_BYTES)):
        chunk = await store.read_file(session_id, file_id, f"{prefix}{number}")
        if chunk is None:
            raise _no_such_file()
        yield chunk
        await asyncio.sleep(0)


def _named_chunks(file: StoredFile, data: bytes, text: bytes) -> Iterator[tuple[str, bytes | memoryview]]:
    for prefix, content in ((_DATA, data), (_TEXT, text)):
        for number, chunk in enumerate(chunks_of(content)):
            yield f"{prefix}{number}", chunk
    yield _RECORD, encode(file)


def _no_such_file() -> TurngateError:
    return TurngateError("not_found", "this session has no file with that id")
