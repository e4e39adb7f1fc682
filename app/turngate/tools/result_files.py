"""Stores the files in the result of a tool that the gateway has run."""

from turngate.access.caller import OPERATOR
from turngate.protocol.conversation.parts import Content, FilePart, Part, TextPart, as_parts, files_of
from turngate.protocol.errors import TurngateError
from turngate.sessions.session import Session


async def store_files(session: Session, content: Content) -> Content:
    """A file that is refused becomes a note, so that it does not cost the model the rest of the result."""
    if isinstance(content, str) or not files_of(content):
        return content
    parts: list[Part] = []
    for part in content:
        if not isinstance(part, FilePart):
            parts.append(part)
            continue
        try:
            parts.extend(as_parts(await session.with_references(OPERATOR, [part])))
        except TurngateError as error:
            session.check()  # While the store fails, the file is not at fault.
            parts.append(TextPart(f"[a file was left out: {error.detail}]"))
    return parts
