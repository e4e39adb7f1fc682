"""Names that stand for images and PDFs wherever a request is hashed or recorded. Each is hashed only once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from turngate.protocol.conversation.messages import Message
from turngate.protocol.conversation.parts import ImagePart, PdfPart, media_of
from turngate.protocol.utils.give_way import give_way


async def hash_media(messages: Iterable[Message]) -> None:
    """One at a time, with other work between them. A history that has just been loaded may have many."""
    for message in messages:
        for part in media_of(message.content):
            if "digest" not in vars(part):
                await give_way(part.digest.size)


class MediaNames:
    def __init__(self, messages: Iterable[Message]) -> None:
        self.removed = 0
        """By how many characters the values have been shortened."""
        # By length, because a lookup by the text itself would hash megabytes.
        self._parts: defaultdict[int, list[ImagePart | PdfPart]] = defaultdict(list)
        for message in messages:
            for part in media_of(message.content):
                self._parts[len(part.url)].append(part)
                self._parts[len(part.url) - _header_length(part)].append(part)

    def shorten(self, value: Any) -> Any:
        """A JSON value with a name in place of the base64 of each of these messages' images and PDFs."""
        return self._shortened(value) if self._parts else value

    def _shortened(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._shortened(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._shortened(item) for item in value]
        if isinstance(value, str) and (key == "data" or value.startswith("data:")):
            for part in self._parts.get(len(value), ()):
                if value is part.url or part.url.endswith(value):
                    kind, (sha256, size) = "PDF" if isinstance(part, PdfPart) else "image", part.digest
                    header = value[: _header_length(part)] if len(value) == len(part.url) else ""
                    name = f"{header}<{kind} of {size} bytes, sha256 {sha256}>"
                    self.removed += len(value) - len(name)
                    return name
        return value


def _header_length(part: ImagePart | PdfPart) -> int:
    return part.url.find(",") + 1
