"""An ACP runtime's files in the data folder.

    sessions/<session id>/workspace/    lasts as long as the session
    sessions/<session id>/record.json   names its conversation; no agent can see this
    conversations/<id>/home/            the agent's own files, which a reset erases

A spare process has a conversation folder with an empty `workspace/`, which the session that takes it moves.
"""

import contextlib
from pathlib import Path

import msgspec

from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import write_private
from turngate.protocol.ids import is_id

CONVERSATION_PREFIX = "acp"


class ConversationRecord(msgspec.Struct, rename={"conversation": "token"}):
    conversation: str
    """Our id for the conversation, which names its folder and is the session's `resume`."""
    agent_session: str | None = None
    """The agent's own id for the conversation."""
    told_prompt: str | None = None
    """The digest of the system prompt that the agent was last given."""


class AgentFiles:
    """These calls block."""

    def __init__(self, root: Path) -> None:
        self._sessions, self._conversations = root / "sessions", root / "conversations"

    def workspace(self, session_id: str) -> Path:
        return self._sessions / session_id / "workspace"

    def folder(self, conversation: str) -> Path:
        return self._conversations / conversation

    def record(self, session_id: str) -> ConversationRecord | None:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._record_path(session_id).read_bytes(), type=ConversationRecord)
        return None

    def save(self, session_id: str, record: ConversationRecord) -> None:
        write_private(self._record_path(session_id), msgspec.json.encode(record).decode())

    def erase(self, name: str) -> None:
        """Erase a conversation, or all that a session has. `name` is the id of either."""
        if not is_id(name):
            return
        if record := self.record(name):
            self.erase(record.conversation)
        parent = self._conversations if name.startswith(CONVERSATION_PREFIX) else self._sessions
        ConfinedFolder(parent / name).remove()

    def erase_spares(self) -> None:
        """Call this before any process starts, for what a killed gateway has left."""
        for workspace in list(self._conversations.glob("*/workspace")):
            self.erase(workspace.parent.name)

    def _record_path(self, session_id: str) -> Path:
        return self._sessions / session_id / "record.json"
