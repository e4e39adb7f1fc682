"""Keeps ephemeral sessions' frames, records and files in memory, in front of a durable store.

Their summaries, create keys, usage and webhooks still go to the durable store, so that listing, quotas and
forwarding see them. It purges those summaries once their process is gone.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence

from turngate.store.base import Batch, FileChunks, SessionSummary, Snapshot
from turngate.store.interfaces import SessionStore
from turngate.store.rows import LogPage, key_range


class _MemoryFile:
    """Its bytes count towards `memory_bytes` once, however many sessions share it."""

    def __init__(self) -> None:
        self.chunks: dict[str, bytes | memoryview] = {}
        self.sessions = 1

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks.values()))


class _MemorySession:
    def __init__(self, summary: SessionSummary, epoch: int) -> None:
        self.summary = summary
        self.epoch = epoch
        self.frames: list[bytes] = []
        self.records: dict[str, bytes] = {}
        self.files: dict[str, _MemoryFile] = {}
        self.size = 0
        self._keys: list[str] = []

    def apply(self, batch: Batch) -> int:
        """Return the number of bytes by which the session grew."""
        before = self.size
        if batch.first_seq > len(self.frames):
            self.frames += batch.frames
            self.size += sum(map(len, batch.frames))
        for prefix in batch.drop:
            start, stop = self._span(*key_range(prefix))
            for key in self._keys[start:stop]:
                self.size -= len(self.records.pop(key))
            del self._keys[start:stop]
        for key, value in batch.records.items():
            if key not in self.records:
                insort(self._keys, key)
            self.size += len(value) - len(self.records.get(key, b""))
            self.records[key] = value
        self.summary = batch.summary or self.summary
        return self.size - before

    def scan(self, prefix: str, limit: int, past: str | None, reverse: bool) -> list[tuple[str, bytes]]:
        places = range(*self._span(*key_range(prefix, past, reverse=reverse)))
        keys = (self._keys[place] for place in (places[::-1] if reverse else places)[:limit])
        return [(key, self.records[key]) for key in keys]

    def _span(self, low: str, high: str) -> tuple[int, int]:
        return bisect_left(self._keys, low), bisect_left(self._keys, high)


def _without_text(batch: Batch) -> Batch:
    return Batch(
        batch.session_id, batch.epoch, 1, summary=batch.summary, usage=batch.usage, webhooks=batch.webhooks
    )


class EphemeralRouter(SessionStore):
    def __init__(self, durable: SessionStore) -> None:
        self._durable = durable
        self._memory: dict[str, _MemorySession] = {}

    def forget_all(self) -> None:
        """Free the memory once this node has lost its lease, which ends its ephemeral sessions."""
        self._memory.clear()
        self.memory_bytes = 0

    def _forget(self, session_id: str) -> None:
        if session := self._memory.pop(session_id, None):
            self.memory_bytes -= session.size
            for file in session.files.values():
                file.sessions -= 1
                if not file.sessions:
                    self.memory_bytes -= file.size

    async def create(self, batch: Batch, key: str | None) -> str:
        if not (batch.summary and batch.summary.ephemeral):
            return await self._durable.create(batch, key)
        made = await self._durable.create(_without_text(batch), key)
        if made == batch.session_id and made not in self._memory:
            self._memory[made] = _MemorySession(batch.summary, batch.epoch)
            self.memory_bytes += self._memory[made].apply(batch)
            if source := self._memory.get(batch.files_from or ""):
                self._memory[made].files = dict(source.files)
                for file in source.files.values():
                    file.sessions += 1
        return made

    async def commit(self, batches: Sequence[Batch]) -> set[str]:
        if not self._memory:
            return await self._durable.commit(batches)
        durable, ephemeral, refused = [], [], set()
        for batch in batches:
            session = self._memory.get(batch.session_id)
            if session is None:
                durable.append(batch)
            elif session.epoch != batch.epoch:
                refused.add(batch.session_id)
            else:
                ephemeral.append((session, batch))
                if batch.summary or batch.usage or batch.webhooks:
                    durable.append(_without_text(batch))
        if durable:
            refused |= await self._durable.commit(durable)
        for session, batch in ephemeral:
            if batch.session_id not in refused and batch.session_id in self._memory:
                self.memory_bytes += session.apply(batch)
        return refused

    async def snapshot(self, session_id: str, keys: Sequence[str]) -> Snapshot | None:
        if session := self._memory.get(session_id):
            records = {key: session.records[key] for key in keys if key in session.records}
            return Snapshot(session.summary, len(session.frames), records)
        return await self._durable.snapshot(session_id, keys)

    async def read(self, session_id: str, after: int, limit: int, max_bytes: int) -> list[bytes]:
        if session := self._memory.get(session_id):
            page = LogPage(after, limit, max_bytes)
            page.take(1, session.frames)
            return page.frames
        return await self._durable.read(session_id, after, limit, max_bytes)

    async def get(self, session_id: str, key: str) -> bytes | None:
        if session := self._memory.get(session_id):
            return session.records.get(key)
        return await self._durable.get(session_id, key)

    async def scan(
        self, session_id: str, prefix: str, *, limit: int, past: str | None = None, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        if session := self._memory.get(session_id):
            return session.scan(prefix, limit, past, reverse)
        return await self._durable.scan(session_id, prefix, limit=limit, past=past, reverse=reverse)

    async def write_file(self, session_id: str, file_id: str, chunks: FileChunks) -> None:
        session = self._memory.get(session_id)
        if session is None:
            await self._durable.write_file(session_id, file_id, chunks)
        elif file_id not in session.files:
            file = session.files[file_id] = _MemoryFile()
            file.chunks.update(chunks)
            self.memory_bytes += file.size

    async def read_file(self, session_id: str, file_id: str, name: str) -> bytes | None:
        session = self._memory.get(session_id)
        if session is None:
            return await self._durable.read_file(session_id, file_id, name)
        chunk = session.files[file_id].chunks.get(name) if file_id in session.files else None
        return None if chunk is None else bytes(chunk)

    async def file_ids(self, session_id: str) -> list[str]:
        session = self._memory.get(session_id)
        return list(session.files) if session else await self._durable.file_ids(session_id)

    async def delete(self, session_id: str) -> None:
        await self._durable.delete(session_id)
        self._forget(session_id)

    async def acquire(self, session_id: str) -> int | None:
        epoch = await self._durable.acquire(session_id)
        if epoch is None:
            self._forget(session_id)
        elif session := self._memory.get(session_id):
            session.epoch = epoch
        return epoch

    async def release(self, session_id: str, epoch: int) -> None:
        if session_id not in self._memory:  # No other node could serve an ephemeral session.
            await self._durable.release(session_id, epoch)
