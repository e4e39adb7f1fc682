"""What an authorized caller does with a session's files: uploads, downloads, and file parts in content."""

import asyncio
from collections.abc import AsyncIterator

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.conversation.parts import Content, FilePart, FileReference, files_of, images_of
from turngate.protocol.conversation.uploads import clean_filename, decode_data_url
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_IMAGE_BYTES, MAX_IMAGES, MAX_MESSAGE_IMAGE_BYTES
from turngate.sessions.commands.queries import SessionQueries
from turngate.sessions.files.content import SCANNED, media_bytes, whole_pdfs
from turngate.sessions.files.stored import StoredFile
from turngate.sessions.files.workspace import Workspace
from turngate.sessions.machine import choices

_JSON_PER_TEXT_BYTE = 6
"""The worst case: JSON writes a control character as six bytes."""


class FileCommands(SessionQueries):
    @property
    def workspace(self) -> Workspace:
        return Workspace(self.resources, self.config.runtime, self.id)

    async def upload(self, caller: Caller, filename: str | None, data: bytes) -> views.File:
        self.check()
        self.resources.store.check_room()
        file = await self._add(caller, clean_filename(filename), data)
        await self.flush()
        return _view(file)

    async def download(self, file_id: str) -> tuple[views.File, AsyncIterator[bytes]]:
        file = await self.files.get(file_id)
        return _view(file), self.files.data(file)

    async def with_references(self, caller: Caller, content: Content) -> Content:
        """Store the content's inline files, and return it with a full reference in place of each file."""
        return (await self._store_files(caller, content))[0]

    async def _accept_files(self, caller: Caller, content: Content, *, is_input: bool) -> tuple[Content, int]:
        """Store and check the files. Returns the content, and how many bytes they add to a runtime's frame.

        An input that the model could not read is refused. A tool has already run, so its result is not.
        """
        if not files_of(content):
            return content, 0
        content, files = await self._store_files(caller, content)
        images, can = [file for file in files if file.is_image], await self.capabilities()
        choices.require(can.images or not images, "images")
        _check_images(content, images)
        whole = whole_pdfs(files, media_bytes(content)) if can.pdfs else set()
        model, catalog = self.config.model, self.resources.catalog
        for file in files if is_input else ():
            scanned = file.reading.pages and not file.text_size
            if scanned and not (file.id in whole and catalog.takes_pdfs(model)):
                advice = "send its pages as images, or a copy with a text layer"
                detail = f"'{file.filename}' {SCANNED}, and {model} cannot be given its pages: {advice}"
                raise TurngateError("invalid_request", detail)
        encoded = sum(file.size * 4 // 3 for file in files if file.is_image or file.id in whole)
        text = self.files.max_text_bytes() if len(images) < len(files) else 0
        return content, encoded + _JSON_PER_TEXT_BYTE * text

    async def _store_files(self, caller: Caller, content: Content) -> tuple[Content, list[StoredFile]]:
        if isinstance(content, str):
            return content, []
        files = [await self._stored(caller, part.file) for part in files_of(content)]
        references = (file.part for file in files)
        return [next(references) if isinstance(part, FilePart) else part for part in content], files

    async def _stored(self, caller: Caller, given: FileReference) -> StoredFile:
        if given.file_data is None:
            if file := await self.files.find(given.file_id or ""):
                return file
            raise TurngateError("invalid_request", "file_id: this session has no file with that id")
        filename = clean_filename(given.filename)
        try:
            data = await asyncio.to_thread(decode_data_url, given.file_data)
        except ValueError as error:
            raise TurngateError("invalid_request", f"the file_data of '{filename}' {error}") from None
        return await self._add(caller, filename, data)

    async def _add(self, caller: Caller, filename: str, data: bytes) -> StoredFile:
        file = await self.files.add(caller, filename, data, any_kind=self.workspace.has_file_tools)
        async with self.files.lock:  # Otherwise this could make the workspace of a deleted session again.
            self.check()
            await self.workspace.put(filename, data)
        return file


def _check_images(content: Content, stored: list[StoredFile]) -> None:
    for file in stored:
        if file.size > MAX_IMAGE_BYTES:
            detail = (
                f"'{file.filename}' is an image of {file.size} bytes, over the {MAX_IMAGE_BYTES} byte cap"
            )
            raise TurngateError("too_large", detail)
    if len(stored) + len(images_of(content)) > MAX_IMAGES:
        raise TurngateError("too_large", f"message carries more than {MAX_IMAGES} images")
    if stored and media_bytes(content) > MAX_MESSAGE_IMAGE_BYTES:
        raise TurngateError(
            "too_large", f"the images together are over the {MAX_MESSAGE_IMAGE_BYTES} byte cap"
        )


def _view(file: StoredFile) -> views.File:
    return views.File(file.id, file.filename, file.reading.media_type, file.size)
