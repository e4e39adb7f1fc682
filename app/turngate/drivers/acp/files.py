"""An ACP runtime's files in the data folder.

    sessions/<session id>/workspace/    lasts as long as the session
    sessions/<session id>/record.json   names its conversation; no agent can see this
    conversations/<token>/home/         the agent's own files, which a reset erases

A spare process has a conversation folder with an empty `workspace/`, which the session that takes it moves.
"""

import contextlib
from pathlib import Path

import msgspec

from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import write_private
from turngate.protocol.ids import is_id

TOKEN_PREFIX = "acp"


class Record(msgspec.Struct):
    token: str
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

    def conversation(self, token: str) -> Path:
        return self._conversations / token

    def record(self, session_id: str) -> Record | None:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(
                (self._sessions / session_id / "record.json").read_bytes(), type=Record
            )
        return None

    def save(self, session_id: str, record: Record) -> None:
        write_private(self._sessions / session_id / "record.json", msgspec.json.encode(record).decode())

    def erase(self, name: str) -> None:
        """Erase a conversation by its token, or all that a session has by its id."""
        if not is_id(name):
            return
        if record := self.record(name):
            self.erase(record.token)
        ConfinedFolder(
            (self._conversations if name.startswith(TOKEN_PREFIX) else self._sessions) / name
        ).remove()

    def erase_spares(self) -> None:
        """Call this before any process starts, for what a killed gateway has left."""
        for workspace in list(self._conversations.glob("*/workspace")):
            self.erase(workspace.parent.name)
