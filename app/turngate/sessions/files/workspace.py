"""A session's workspace as callers use it: reading it, putting uploads there, and copying it for a fork."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator
from typing import BinaryIO

from turngate.drivers.base import SessionDriver
from turngate.protocol.conversation.uploads import CHUNK_BYTES
from turngate.protocol.errors import TurngateError
from turngate.protocol.views import WorkspaceFolder
from turngate.sessions.resources import SharedResources

_MAX_NAME_BYTES = 255
_SYSTEM_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO)
"""Errors of the machine. Any other means that the caller's path is wrong."""


class Workspace:
    """Only a session of a `SessionDriver` has one. For any other, the methods that write do nothing."""

    def __init__(self, resources: SharedResources, runtime: str, session_id: str) -> None:
        driver = resources.drivers.get(runtime)
        self._folder = driver.workspace(session_id) if isinstance(driver, SessionDriver) else None
        self.has_file_tools = isinstance(driver, SessionDriver) and driver.config.builtins
        """Whether the agent can open its files."""
        self._resources, self._runtime, self._session_id = resources, runtime, session_id

    async def read(self, path: str, expected: str | None = None) -> WorkspaceFolder | AsyncIterator[bytes]:
        """A folder's listing, or a file's chunks."""
        if self._folder is None:
            raise TurngateError("unsupported", "the sessions of this runtime have no workspace")
        if not path.strip("/") and not self._folder.root.exists():
            return WorkspaceFolder([], False)
        try:
            found = await asyncio.to_thread(self._folder.open, path)
        except OSError as error:
            if error.errno in _SYSTEM_ERRORS:
                raise _failed("read", error) from None
            detail = "the workspace has no such file or folder; links are not followed"
            raise TurngateError("not_found", detail) from None
        if isinstance(found, WorkspaceFolder):
            if expected != "file":
                return found
        elif expected != "directory":
            return _chunks(found)
        else:
            found.close()
        raise TurngateError("not_found", f"that path of the workspace is not a {expected}")

    async def put(self, filename: str, data: bytes) -> None:
        """Write an upload at the top. It replaces a file of the same name."""
        if self._folder is None:
            return
        name = filename.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
        try:
            await asyncio.to_thread(self._folder.write, name if name.strip(".") else "file", data)
        except IsADirectoryError:
            detail = f"the workspace has a folder named '{filename}'; upload the file under another name"
            raise TurngateError("invalid_request", detail) from None
        except OSError as error:
            raise _failed("write to", error) from None

    async def copy_to(self, other: "Workspace") -> None:
        if self._folder and other._folder:
            try:
                await asyncio.to_thread(self._folder.copy_to, other._folder)
            except OSError as error:
                raise _failed("copy", error) from None

    async def erase(self) -> None:
        if self._folder:
            await self._resources.erase(self._runtime, self._session_id)


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    """The file may be growing, so this stops at the size that it has now."""
    with file:
        left = os.fstat(file.fileno()).st_size
        while chunk := await asyncio.to_thread(file.read, min(left, CHUNK_BYTES)):
            left -= len(chunk)
            yield chunk


def _failed(action: str, error: OSError) -> TurngateError:
    return TurngateError("unavailable", f"cannot {action} the workspace: {error.strerror}")
