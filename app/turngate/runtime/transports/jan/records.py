"""What both transports say of themselves: the version, the content they take, and a session's tools."""

import msgspec

from turngate.protocol import limits
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import SUBAGENT_TOOLS
from turngate.runtime.agent.session import AgentSession

PROTOCOL_VERSION = 1
MAX_ECHO_BYTES = 4096


class InputContentParts(msgspec.Struct):
    """The caps that the runtime enforces."""

    mime_types: tuple[str, ...]
    max_image_bytes: int
    max_message_image_bytes: int
    max_images: int
    max_line_bytes: int
    max_echo_bytes: int


INPUT_CONTENT_PARTS = InputContentParts(
    limits.IMAGE_TYPES,
    limits.MAX_IMAGE_BYTES,
    limits.MAX_MESSAGE_IMAGE_BYTES,
    limits.MAX_IMAGES,
    limits.MAX_MESSAGE_BYTES,
    MAX_ECHO_BYTES,
)


def tool_names(session: AgentSession) -> list[str]:
    """Every name that the next turn advertises."""
    return [*(SUBAGENT_TOOLS if session.subagents else ()), *(tool.advertised for tool in session.tools)]


def host_tool_specs(session: AgentSession) -> list[JsonObject]:
    return [tool.spec(encoded=True) for tool in session.tools]
