"""Recognizes a file's content in what a runtime reports, so that only the reference is stored. No I/O."""

from typing import Any

from msgspec import to_builtins

from turngate.protocol.conversation.parts import FilePart, Part, text_of
from turngate.protocol.jsonio import JsonObject

_Fingerprint = tuple[int, int]


class SentFiles:
    __slots__ = ("_references", "texts")

    def __init__(self) -> None:
        self._references: dict[_Fingerprint, FilePart] = {}
        self.texts: dict[str, FilePart] = {}
        """The files' texts in this turn's results, which the runtime repeats in `tool_result` events."""

    def add(self, sent: Part, reference: FilePart) -> None:
        if fingerprint := _fingerprint(to_builtins(sent)):
            self._references[fingerprint] = reference

    def expect_echo(self, sent: list[Part], references: list[Part]) -> None:
        for part, reference in zip(sent, references, strict=True):
            if isinstance(reference, FilePart) and not reference.file.is_image:
                self.texts[text_of([part])] = reference

    def in_history(self, messages: list[JsonObject]) -> list[JsonObject]:
        return [self._in_message(message) for message in messages] if self._references else messages

    def in_result(self, event: JsonObject) -> JsonObject:
        """Name the files in a `tool_result` event, in place of their texts."""
        for text, reference in self.texts.items():
            if isinstance(event.get("content"), str):
                event["content"] = event["content"].replace(text, text_of([reference]))
        return event

    def _in_message(self, message: JsonObject) -> JsonObject:
        parts = message.get("content")
        if not isinstance(parts, list) or message.get("role") not in ("user", "tool"):
            return message
        found = [self._references.get(_fingerprint(part) or (0, 0), part) for part in parts]
        return message | {"content": to_builtins(found)}


def _fingerprint(part: Any) -> _Fingerprint | None:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "image_url", "image_url": {"url": str(text)}}:
            return hash((part["type"], text)), len(text)
        case {"type": "pdf", "filename": str(name), "url": str(url)}:
            return hash((name, url)), len(url)
    return None
