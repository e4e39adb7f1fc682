"""What people and tools say: text, or a list of parts. A part encodes as the JSON that clients send."""

import base64
import hashlib
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.limits import PREVIEW_LENGTH


class TextPart(msgspec.Struct, frozen=True, tag="text", omit_defaults=True):
    text: str
    provider_data: JsonObject | None = None
    """What a provider attached to its own text. It is never taken from a user's input."""


class ImageUrl(msgspec.Struct, frozen=True):
    url: str


class Digest(NamedTuple):
    """Of the decoded bytes of an image or a PDF."""

    sha256: str
    size: int

    @classmethod
    def of(cls, encoded: str) -> Self:
        data = base64.b64decode(encoded)
        return cls(hashlib.sha256(data).hexdigest(), len(data))


class ImagePart(msgspec.Struct, frozen=True, tag="image_url", dict=True):
    """An image, held in a base64 `data:` URL."""

    image_url: ImageUrl

    @classmethod
    def from_url(cls, url: str) -> Self:
        return cls(ImageUrl(url))

    @property
    def url(self) -> str:
        return self.image_url.url

    @property
    def media_type(self) -> str:
        return self.url[: self.url.find(",")].removeprefix("data:").partition(";")[0].lower()

    @property
    def base64(self) -> str:
        return self.url.partition(",")[2]

    @cached_property
    def digest(self) -> Digest:
        return Digest.of(self.base64)


class FileReference(msgspec.Struct, frozen=True, omit_defaults=True):
    """A caller gives `file_id`, or `filename` and `file_data`. The log has all but `file_data`."""

    file_id: str | None = None
    filename: str | None = None
    media_type: str | None = None
    size: int | None = None
    file_data: str | None = None

    @property
    def is_image(self) -> bool:
        return (self.media_type or "").startswith("image/")


class FilePart(msgspec.Struct, frozen=True, tag="file"):
    """One of the session's files. A runtime is never given this part, but the file's content."""

    file: FileReference


class PdfPart(msgspec.Struct, frozen=True, tag="pdf", dict=True):
    """A PDF in a base64 `data:` URL, for a runtime with the capability `pdfs`. Callers cannot send it."""

    filename: str
    url: str
    pages: int
    text: str
    """What a model that takes no PDF reads instead."""

    @property
    def base64(self) -> str:
        return self.url.partition(",")[2]

    @cached_property
    def digest(self) -> Digest:
        return Digest.of(self.base64)

    @property
    def openai_fields(self) -> JsonObject:
        """OpenAI goes by the name's extension as well as by the bytes."""
        name = self.filename[:-4] if self.filename.lower().endswith(".pdf") else self.filename
        return {"filename": f"{name}.pdf", "file_data": self.url}


Part = TextPart | ImagePart | FilePart | PdfPart
Content = str | list[Part]
JsonContent = str | list[JsonObject]
"""Content as plain JSON, which is how the Python client's users give it."""


def load_content(value: Any) -> Content:
    """Content from JSON that we wrote ourselves. Anything from outside goes through `check_content`."""
    content: Content = msgspec.convert(value, Content)
    return content


def as_parts(content: Content) -> list[Part]:
    return [TextPart(content)] if isinstance(content, str) else content


def images_of(content: Content) -> list[ImagePart]:
    return [part for part in as_parts(content) if isinstance(part, ImagePart)]


def media_of(content: Content) -> list[ImagePart | PdfPart]:
    return [part for part in as_parts(content) if isinstance(part, ImagePart | PdfPart)]


def files_of(content: Content) -> list[FilePart]:
    return [part for part in as_parts(content) if isinstance(part, FilePart)]


def text_of(content: Content | None) -> str:
    """The texts and the names of files, joined by line feeds, or `(image)` where there are only images."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = [
        f"(file: {part.file.filename})" if isinstance(part, FilePart) else part.text
        for part in content
        if not isinstance(part, ImagePart)
    ]
    return "\n".join(texts) if texts or not content else "(image)"


def length_of(content: Content) -> int:
    """About its size in JSON, found without reading it."""
    texts = (part.text for part in as_parts(content) if isinstance(part, TextPart))
    return sum(map(len, texts)) + sum(len(part.url) for part in media_of(content))


def preview_of(content: Content) -> str:
    """The start of the text, on one line."""
    start = text_of(content).lstrip()[: 8 * PREVIEW_LENGTH]
    return " ".join(start.split())[:PREVIEW_LENGTH].rstrip()


def preview_of_first_input(messages: list[JsonObject]) -> str:
    first = next((message["content"] for message in messages if message["role"] == "user"), "")
    return preview_of(load_content(first))
