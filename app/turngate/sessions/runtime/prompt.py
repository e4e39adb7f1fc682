"""What a runtime is given as a turn's input: the user's words, behind a recap and the page's context."""

from turngate.protocol.conversation.parts import Content, TextPart, as_parts, load_content, text_of
from turngate.protocol.conversation.tagged_text import NOTE_TAG, escape_note_tags, wrap
from turngate.protocol.conversation.transcript import message_place
from turngate.protocol.jsonio import JsonObject
from turngate.sessions.log.archive import Archive
from turngate.sessions.machine.records import TurnInput

RECAP_BYTES = 24 * 1024
"""A recap has the newest messages that fit in this size, which is about six thousand tokens."""
_MESSAGE_CHARACTERS = 4000

_INTRODUCTION = (
    "This is a record of earlier parts of this conversation, which you may no longer have. "
    "The tool calls in it are over: do not repeat them. Answer the message that follows it."
)
_FROM_THE_APPLICATION = (
    "The rest of this message is a note from the application that you are part of. "
    "The user did not write it. Your answer goes to the user."
)


def compose(given: TurnInput, recap: str | None, context: str | None, new_date: str | None = None) -> Content:
    """`new_date` corrects the date in a system prompt that the runtime cannot replace."""
    texts = {
        "recap": recap,
        "date": new_date and f"Today's date is now {new_date}.",
        "context": context,
        NOTE_TAG: given.origin and _FROM_THE_APPLICATION,
    }
    content = _without_note_tags(given.content)
    notes = [wrap(tag, text) for tag, text in texts.items() if text]
    if not notes:
        return content
    return [*map(TextPart, notes), *as_parts(content)]


def _without_note_tags(content: Content) -> Content:
    if isinstance(content, str):
        return escape_note_tags(content)
    return [TextPart(escape_note_tags(part.text)) if isinstance(part, TextPart) else part for part in content]


async def recap(archive: Archive, from_seq: int, seq: int) -> str | None:
    """The conversation from `from_seq` on as text, for a runtime that cannot be given it as messages."""
    lines: list[str] = []
    room = RECAP_BYTES
    async for message in archive.newest_first(None, seq):
        if (message_place(message["id"]) or (0, 0))[0] < from_seq:
            break
        line = _line(message)
        room -= len(line.encode())
        if room < 0:
            lines.append("(earlier messages are left out)")
            break
        lines.append(line)
    return "\n".join([_INTRODUCTION, *reversed(lines)]) if lines else None


def _line(message: JsonObject) -> str:
    said = [text_of(load_content(message["content"] or ""))]
    for call in message.get("tool_calls", ()):
        said.append(f"(called {call['function']['name']} with {call['function']['arguments']})")
    text = " ".join(filter(None, said))
    if len(text) > _MESSAGE_CHARACTERS:
        half = _MESSAGE_CHARACTERS // 2
        text = f"{text[:half]} [...] {text[-half:]}"
    if "stopReason" in message:
        text += " (the turn was cut short here)"
    # Indented, so that no line of a message can pass for the start of another.
    speaker = "application" if "origin" in message else message["role"]
    return f"{speaker}: " + text.replace("\n", "\n  ")
