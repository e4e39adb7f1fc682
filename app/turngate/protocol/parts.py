"""What people and tools say: text, or a list of parts. A part encodes as the JSON that clients send."""

from typing import Any, Self

import msgspec

from turngate.protocol.jsonio import JsonObject


class TextPart(msgspec.Struct, frozen=True, tag="text", omit_defaults=True):
    text: str
    provider_data: JsonObject | None = None
    """What a provider attached to its own text. It is never taken from a user's input."""


class ImageUrl(msgspec.Struct, frozen=True):
    url: str


class ImagePart(msgspec.Struct, frozen=True, tag="image_url"):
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


Part = TextPart | ImagePart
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


def text_of(content: Content | None) -> str:
    """The text parts joined by line feeds, or `(image)` where there are only images."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = [part.text for part in content if isinstance(part, TextPart)]
    return "\n".join(texts) if texts or not content else "(image)"
