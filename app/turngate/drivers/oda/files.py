"""Oda's files in the data folder. Oda never deletes any, so the driver does.

Oda keeps one copy of an image for all sessions. Each conversation that uses an image holds a hard link to
it, so the link count tells when the last one has gone.
"""

import asyncio
import contextlib
import logging
import os
import re
import shutil
from pathlib import Path

from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject, decode

log = logging.getLogger(__name__)

UPLOAD_WAIT = 10
"""Seconds that erasing waits for images on their way in, one of which may be the same image."""
REMOVE_ATTEMPTS = 10

_ODA_ID = re.compile(r"oda_[0-9a-f]{32}")
_DIGEST = re.compile(r"[0-9a-f]{64}")


class OdaFiles:
    """Each conversation is named by its `oda_id`, which Oda takes as its session id."""

    def __init__(self, dsh_home: Path) -> None:
        self._sessions = dsh_home / "sessions"
        self._images = dsh_home / "attachments" / "v1" / "objects"
        self._resized = dsh_home / "cache" / "attachments" / "request-images"
        self._holds = dsh_home / "turngate-holds"
        self._uploads: set[asyncio.Future[None]] = set()

    def create(self) -> str:
        oda_id = new_id("oda")
        try:
            (self._holds / oda_id).mkdir(parents=True)
        except OSError as error:
            raise TurngateError("unavailable", f"cannot store a session: {error.strerror}") from None
        return oda_id

    def exists(self, oda_id: str) -> bool:
        return bool(_ODA_ID.fullmatch(oda_id)) and (self._holds / oda_id).is_dir()

    def is_settled(self, oda_id: str) -> bool:
        """Whether the files end between turns, with no prompt queued."""
        queued, running = 0, False
        for log in self._sessions.glob(f"*/{oda_id}/*.jsonl"):
            with log.open("rb") as lines:
                for line in lines:
                    if line.startswith(b'{"type":"agent/inbox/spliced"') and line.endswith(b"\n"):
                        change = decode(line)["data"]
                        queued += len(change["inserted"]) - change.get("removedCount", 0)
                    elif line.startswith((b'{"type":"turn/start"', b'{"type":"turn/end"')):
                        running = line.startswith(b'{"type":"turn/start"')
        return queued <= 0 and not running

    def begin_upload(self) -> asyncio.Future[None]:
        """Call before sending Oda an image, and cancel the result once `hold_images` has seen it."""
        upload = asyncio.get_running_loop().create_future()
        self._uploads.add(upload)
        upload.add_done_callback(self._uploads.discard)
        return upload

    def hold_images(self, oda_id: str, event: JsonObject) -> None:
        """Note the images that one of Oda's events brings into a conversation."""
        match event["type"]:
            case "agent/inbox/spliced":
                messages = event["data"]["inserted"]
            case "tool/result":
                messages = [event["data"]["message"]]
            case _:
                return
        for block in (block for message in messages for block in message["content"]):
            if block["type"] == "image":
                digest = block["attachment"]["attachmentId"].removeprefix("sha256:")
                try:
                    os.link(self._image(digest), self._holds / oda_id / digest)
                except FileExistsError:
                    pass
                except FileNotFoundError:  # The conversation has just been erased.
                    self._release(digest)

    def sweep(self, oda_id: str) -> None:
        """If the conversation has been erased, delete what Oda has written of it since."""
        try:
            if not self.exists(oda_id):
                self._erase_sessions(oda_id)
        except OSError as error:
            log.warning("files of an erased conversation are left: %s", error)

    async def erase(self, oda_id: str) -> None:
        """Delete a conversation, its subagents' sessions, and the images that no other one uses."""
        if not _ODA_ID.fullmatch(oda_id):
            return
        digests = await asyncio.to_thread(self._erase_sessions, oda_id)
        if not digests:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(UPLOAD_WAIT):
                while self._uploads:
                    await asyncio.wait(self._uploads)
        for digest in digests:
            self._release(digest)
        await asyncio.to_thread(self._erase_resized)

    def _erase_sessions(self, oda_id: str) -> list[str]:
        try:
            digests = list(filter(_DIGEST.fullmatch, os.listdir(self._holds / oda_id)))
        except FileNotFoundError:  # It is already erased, perhaps by another thread just now.
            digests = []
        _remove(self._holds / oda_id)  # From now on, `sweep` removes whatever else Oda writes.
        for folder in list(self._sessions.glob(f"*/{oda_id}*")):
            _remove(folder)
        return digests

    def _erase_resized(self) -> None:
        """Nothing says which image a resized copy came from, and Oda makes again those it needs."""
        for copy in self._resized.glob("*/*"):
            if _DIGEST.fullmatch(copy.name):
                copy.unlink(missing_ok=True)

    def _release(self, digest: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._image(digest).stat().st_nlink == 1:
                self._image(digest).unlink()

    def _image(self, digest: str) -> Path:
        return self._images / digest[:2] / digest


def _remove(folder: Path) -> None:
    """Oda may be adding and renaming files in it. Only the last attempt raises."""
    for attempts_left in reversed(range(REMOVE_ATTEMPTS)):
        if not folder.exists():
            return
        shutil.rmtree(folder, ignore_errors=attempts_left > 0)
