"""What a runtime is given in place of a reference to a file: an image, a PDF, or text under its name."""

import base64
import contextlib
import html
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import to_builtins

from turngate.drivers.base import Capabilities
from turngate.files.readers import BINARY, PDF
from turngate.protocol.conversation.parts import (
    Content,
    FilePart,
    ImagePart,
    Part,
    PdfPart,
    TextPart,
    files_of,
    images_of,
    load_content,
)
from turngate.protocol.conversation.tagged_text import escape_note_tags
from turngate.protocol.conversation.uploads import MAX_NATIVE_PDF_PAGES
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import MAX_MESSAGE_IMAGE_BYTES
from turngate.sessions.files.stored import SessionFiles, StoredFile
from turngate.sessions.machine.sent_files import SentFiles
from turngate.store.base import DamagedError

SCANNED = "is a PDF with no text, probably a scan"
_CLOSING_TAG = re.compile(r"</(?=\s*file\b)", re.IGNORECASE)
_ENCODED_PER_DECODED = 4
"""UTF-32 takes this many bytes for what UTF-8 may hold in one."""


def media_bytes(content: Content) -> int:
    """The decoded size of the images in one message, whose references have been completed."""
    stored = (part.file for part in files_of(content) if part.file.is_image)
    return sum(file.size or 0 for file in stored) + sum(len(i.url) * 3 // 4 for i in images_of(content))


def whole_pdfs(files: Sequence[StoredFile], image_bytes: int) -> set[str]:
    """The PDFs of one message that may go to a provider as they are. They share the images' cap."""
    copies = Counter(file.id for file in files)
    found, room = set(), MAX_MESSAGE_IMAGE_BYTES - image_bytes
    for file in {file.id: file for file in files}.values():
        reading, size = file.reading, file.size * copies[file.id]
        acceptable = not reading.encrypted and reading.pages <= MAX_NATIVE_PDF_PAGES
        if reading.media_type == PDF and acceptable and size <= room:
            found.add(file.id)
            room -= size
    return found


@dataclass
class FileExpander:
    files: SessionFiles
    capabilities: Capabilities
    sent: SentFiles = field(default_factory=SentFiles)

    async def history(self, messages: list[JsonObject]) -> list[JsonObject]:
        expanded = []
        for message in messages:
            parts = message.get("content")
            if isinstance(parts, list) and any(
                isinstance(p, dict) and p.get("type") == "file" for p in parts
            ):
                message = message | {"content": to_builtins(await self.content(load_content(parts)))}
            expanded.append(message)
        return expanded

    async def content(self, content: Content) -> Content:
        """Raises `StoreError`. A file that is lost for good becomes a note, so that the session goes on."""
        if isinstance(content, str):
            return content
        found: dict[FilePart, StoredFile] = {}
        for reference in files_of(content):
            with contextlib.suppress(DamagedError):
                if file := await self.files.find(reference.file.file_id or ""):
                    found[reference] = file
        files = [found[reference] for reference in files_of(content) if reference in found]
        whole = whole_pdfs(files, media_bytes(content)) if self.capabilities.pdfs else set()
        shares = _share_out(self.files.max_text_bytes(), files)
        parts: list[Part] = []
        for part in content:
            if isinstance(part, FilePart):
                expanded: Part = _tagged(part.file.filename or "", "[This file can no longer be read.]")
                if file := found.get(part):
                    with contextlib.suppress(DamagedError):
                        expanded = await self._expand(file, shares.get(file.id, 0), file.id in whole)
                self.sent.add(expanded, part)
                part = expanded
            elif isinstance(part, ImagePart) and self.capabilities.history:
                with contextlib.suppress(TurngateError):  # Then the history holds the image itself.
                    self.sent.add(part, (await self.files.add_inline_image(part)).part)
            parts.append(part)
        return parts

    async def _expand(self, file: StoredFile, limit: int, whole: bool) -> Part:
        if file.is_image:
            return ImagePart.from_url(await self._data_url(file))
        if file.reading.media_type == BINARY:
            note = f"[This file of {file.size:,} bytes cannot be shown. It was put in your working folder.]"
            return _tagged(file.filename, note)
        if file.reading.media_type != PDF:
            return await self._text(file, limit)
        text = await self._pdf_text(file, limit)
        if whole:
            return PdfPart(file.filename, await self._data_url(file), file.reading.pages, text.text)
        return text

    async def _data_url(self, file: StoredFile) -> str:
        pieces, rest = [f"data:{file.reading.media_type};base64,"], b""
        async for chunk in self.files.data(file):
            rest += chunk
            whole = len(rest) - len(rest) % 3
            pieces.append(base64.b64encode(rest[:whole]).decode())
            rest = rest[whole:]
        return "".join([*pieces, base64.b64encode(rest).decode()])

    async def _text(self, file: StoredFile, limit: int) -> TextPart:
        wanted = (limit + 2) * _ENCODED_PER_DECODED
        data = b"".join([chunk async for chunk in self.files.data(file, wanted)])[:wanted]
        text = data.decode(file.reading.encoding, "ignore").removeprefix("\ufeff")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if (kept := _first_bytes(text, limit)) != text or len(data) < file.size:
            kept += f"\n[The file is cut here, after {len(kept):,} characters. It has {file.size:,} bytes.]"
        return _tagged(file.filename, kept)

    async def _pdf_text(self, file: StoredFile, limit: int) -> TextPart:
        reading = file.reading
        text = b"".join([chunk async for chunk in self.files.pdf_text(file, limit)]).decode(errors="ignore")
        text = _first_bytes(text, limit)
        if not file.text_size:
            text = f"[This file {SCANNED}, and this model cannot see its pages.]"
        elif file.text_size > limit or reading.pages_read < reading.pages:
            text += f"\n[The text is cut here. The PDF has {reading.pages:,} pages.]"
        return _tagged(file.filename, text)


def _share_out(room: int, files: Sequence[StoredFile]) -> dict[str, int]:
    """Equal shares of the room for text. What a small file leaves goes to the larger ones."""
    needs = sorted((_most_text_bytes(file), file.id) for file in files if not file.is_image)
    shares = {}
    for place, (need, file_id) in enumerate(needs):
        shares[file_id] = min(need, room // (len(needs) - place))
        room -= shares[file_id]
    return shares


def _most_text_bytes(file: StoredFile) -> int:
    if file.reading.pages or file.reading.media_type == BINARY:
        return file.text_size
    return file.size if file.reading.encoding == "utf_8" else 3 * file.size  # As for "€" in cp1252.


def _first_bytes(text: str, limit: int) -> str:
    return text[:limit].encode()[:limit].decode(errors="ignore")


def _tagged(filename: str, text: str) -> TextPart:
    """Wrap the text in a `<file>` tag, which neither the name nor the text can close."""
    inert = _CLOSING_TAG.sub(r"<\\/", escape_note_tags(text))
    name = html.escape(filename, quote=False).replace('"', "&quot;")
    return TextPart(f'<file name="{name}">\n{inert}\n</file>')
