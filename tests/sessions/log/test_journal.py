"""Group commit with more sessions ready than one slice takes, on a real SQLite store."""

import asyncio

import pytest

from tests.store.samples import create, frames, read_all
from tests.support.waiting import PATIENCE, until
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.sessions.log.commit import PAUSE_BYTES, PRESSURE_INTERVAL, SLICE, Journal
from turngate.sessions.metrics import Metrics
from turngate.store.base import Batch
from turngate.store.sqlite.store import SqliteStore


class Streaming:
    """A `Writer` that notes when its frames were stored."""

    def __init__(self, session_id, journal, order):
        self.id, self._journal, self._order = session_id, journal, order
        self.seq = self.taken = self.unstored_bytes = 0
        self.again = 0
        """How many more frames come, each as soon as the last is stored."""

    def write(self):
        self.seq += 1
        self._journal.mark(self, urgent=False)

    def take(self):
        first, self.taken = self.taken + 1, self.seq
        return Batch(self.id, 1, first, frames(first, self.seq - first + 1))

    def stored(self, batch):
        self._order.append(self)
        if self.again:
            self.again -= 1
            self.write()


@pytest.fixture
async def crowd(tmp_path):
    """Sessions with a frame each, their journal and store, and the order in which they are stored."""
    store, order = SqliteStore(tmp_path, synchronous=False), []
    await store.open()
    journal = Journal(store, Metrics({}), lambda paused: None)
    sessions = [Streaming(await create(store, f"s{n}"), journal, order) for n in range(3 * SLICE + 1)]
    for session in sessions:
        session.write()
    running = []
    yield sessions, journal, store, order, lambda: running.append(asyncio.create_task(journal.run()))
    for task in running:
        task.cancel()
    await store.close()


async def test_sessions_take_turns_and_the_last_is_stored_unasked(crowd):
    sessions, _, store, order, run = crowd
    for session in sessions:
        session.again = 2
    run()
    await until(lambda: len(order) >= 3 * len(sessions))
    assert order == 3 * sessions
    assert [await read_all(store, session.id) for session in sessions] == [frames(1, 3)] * len(sessions)


async def test_one_that_is_waited_for_goes_first_and_is_stored_when_the_wait_ends(crowd):
    (*others, last), journal, store, order, run = crowd
    run()
    async with asyncio.timeout(PATIENCE):
        await journal.flush(last)
    assert await read_all(store, last.id) == frames(1, 1)
    assert order[: SLICE + 1] == [last, *others[:SLICE]]
    assert others[-1] not in order


async def test_one_that_is_forgotten_while_waited_for_ends_the_wait_and_is_not_stored(crowd):
    (*others, last), journal, _, order, run = crowd
    waiting = asyncio.create_task(journal.flush(last))
    await asyncio.sleep(0)
    journal.forget(last)
    run()
    await asyncio.wait_for(waiting, PATIENCE)
    await until(lambda: len(order) >= len(others))
    assert order == others


@pytest.mark.parametrize("committed_alone", [False, True])
async def test_one_large_message_pauses_no_runtime_but_a_backlog_does(crowd, monkeypatch, committed_alone):
    (first, *_), _, store, _, _ = crowd
    pauses, committing, unstuck = [], asyncio.Event(), asyncio.Event()

    async def stuck(batches):
        if batches:
            committing.set()
            await unstuck.wait()

    monkeypatch.setattr(store.sessions, "commit", stuck)
    monkeypatch.setattr(store, "is_large", lambda batch: committed_alone)
    journal = Journal(store, Metrics({}), pauses.append)
    session = Streaming(first.id, journal, [])
    session.unstored_bytes = MAX_MESSAGE_BYTES
    session.write()
    running = asyncio.create_task(journal.run())
    await committing.wait()
    session.write()
    await asyncio.sleep(3 * PRESSURE_INTERVAL)
    assert pauses == []
    session.unstored_bytes += PAUSE_BYTES + 1
    await until(lambda: pauses == [True])
    unstuck.set()
    await until(lambda: pauses == [True, False])
    running.cancel()
