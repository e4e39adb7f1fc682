"""A session's history in a file under `$DSH_HOME`, from which `session/resume` restores it."""

import fcntl
import os
from pathlib import Path
from urllib.parse import quote

import msgspec

from turngate.protocol.conversation.chat_form import from_chat, to_chat
from turngate.protocol.conversation.messages import Message
from turngate.protocol.jsonio import JsonObject, encode_line
from turngate.runtime.transports.oda.routes import refused


class _Edit(msgspec.Struct):
    """One line of the file."""

    messages: list[JsonObject]
    replace: bool


class HistoryFile:
    """The file is locked until the process exits, so that two processes never write one session."""

    def __init__(self, home: Path, session_id: str, *, resume: bool) -> None:
        folder = home / "sessions" / "turngate" / quote(session_id, safe="").replace(".", "%2E")
        try:
            if not resume:
                folder.mkdir(mode=0o700, parents=True)
            self._file = (folder / "history.ndjson").open("a+b")
        except FileExistsError:
            raise refused(f'session "{session_id}" already exists') from None
        except FileNotFoundError:
            raise refused(f'session "{session_id}" not found') from None
        except OSError as error:
            raise refused(f'session "{session_id}" cannot be stored: {error.strerror}') from None
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.history = self._read()
        except (BlockingIOError, msgspec.DecodeError, ValueError) as error:
            self._file.close()
            locked = isinstance(error, BlockingIOError)
            fault = "is already owned by an active write handle" if locked else f"is unreadable: {error}"
            raise refused(f'session "{session_id}" {fault}') from None

    def append(self, messages: list[Message], replace: bool) -> None:
        self._file.write(encode_line(_Edit([to_chat(message) for message in messages], replace)))
        self._file.flush()

    def _read(self) -> list[Message]:
        self._file.seek(0)
        data = self._file.read()
        whole = data[: data.rfind(b"\n") + 1]  # A killed process may have written half a line.
        history: list[Message] = []
        for edit in msgspec.json.Decoder(_Edit).decode_lines(whole):
            history[0 if edit.replace else len(history) :] = map(from_chat, edit.messages)
        os.ftruncate(self._file.fileno(), len(whole))
        return history
