"""The data folder: who may open it, what survives in it, and what does not."""

import asyncio
import os
import random
import subprocess
import sys
import textwrap
from contextlib import closing

import apsw
import pytest

from tests.store.samples import create, frames, read_all, used
from tests.support.waiting import until
from turngate.protocol.errors import StartupError
from turngate.store.base import Batch, FolderInUseError, SessionSummary
from turngate.store.sqlite import checkpoints, sweeper
from turngate.store.sqlite.store import SqliteStore


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def quick_sweeps(monkeypatch):
    monkeypatch.setattr(sweeper, "SWEEP_INTERVAL", 0.02)


def sql(folder, query):
    with closing(apsw.Connection(str(folder / "store.db"))) as connection:
        connection.set_busy_timeout(5000)
        return connection.execute(query).fetchall()


def folder_bytes(folder):
    """Read by another process: closing a file would drop this one's SQLite locks on it."""
    return subprocess.run(["cat", *folder.iterdir()], capture_output=True).stdout


def in_another_process(folder, body):
    """Run `body` with `store` open, then die without closing it."""
    program = textwrap.dedent("""
        import asyncio, os, resource, sys
        from pathlib import Path
        from tests.store.samples import *
        from turngate.store.base import *
        from turngate.store.factory import make_store
        from turngate.store.sqlite import sweeper
        sweeper.SWEEP_INTERVAL = 3600
        async def main():
            store = make_store(Path(sys.argv[1]), None, node_url=None, lease=10, synchronous=False)
            await store.open()
        {}
            os._exit(0)
        asyncio.run(main())
    """).format(textwrap.indent(textwrap.dedent(body), "    "))
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    subprocess.run([sys.executable, "-c", program, folder], check=True, cwd=root, timeout=120)


async def test_the_folder_is_private_and_has_one_user_at_a_time(open_store, folder):
    first = await open_store()
    assert folder.stat().st_mode & 0o777 == 0o700
    modes = {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}
    assert modes == dict.fromkeys(
        [".gitignore", "store.db", "store.db-wal", "store.db-shm", "store.lock", "store.reserve"], 0o600
    )
    with pytest.raises(FolderInUseError, match="another gateway"):
        await open_store()
    await first.close()
    await open_store()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: sql(folder, "PRAGMA user_version = 99"), "format 99.*upgrade"),
        (lambda folder: sql(folder, "PRAGMA application_id = 5"), "not a Turngate store"),
        (lambda folder: (folder / "store.db").write_bytes(b"not a database" * 99), "damaged"),
        (lambda folder: os.truncate(folder / "store.db", 9000), "damaged"),
    ],
    ids=["newer", "foreign", "garbage", "truncated"],
)
async def test_a_file_that_cannot_be_used_is_refused_and_left_alone(open_store, folder, spoil, words):
    await (await open_store()).close()
    spoil(folder)
    before = (folder / "store.db").read_bytes()
    for _ in range(2):
        with pytest.raises(StartupError, match=words):
            await open_store()
    assert (folder / "store.db").read_bytes() == before


async def test_a_file_in_the_folders_place_is_refused(open_store, folder):
    folder.touch()
    with pytest.raises(StartupError, match="cannot use the data folder"):
        await open_store()


async def test_every_commit_survives_a_killed_process(open_store, folder):
    for first in (1, 301):
        in_another_process(
            folder,
            f"""
            await create(store, "e{first}", ephemeral=True)
            epochs = {{await create(store, name): await store.sessions.acquire(name) for name in "ab"}}
            for seq in range({first}, {first} + 300):
                batches = [Batch(n, e, seq, frames(seq, 1, 200)) for n, e in epochs.items()]
                await store.sessions.commit(batches)
            """,
        )
    assert sql(folder, "SELECT count(*) FROM journal") == [(pytest.approx(600, abs=10),)]
    store = await open_store()
    assert await read_all(store, "a") == await read_all(store, "b") == frames(1, 600, 200)
    assert [
        summary.id for summary in await store.index.summaries(owner=None, tags=[], past=None, limit=9)
    ] == ["b", "a"]


async def test_a_full_disk_fails_the_commit_and_the_same_store_recovers(open_store, folder):
    in_another_process(
        folder,
        """
        await create(store, "s")
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, usual[1]))
        for seq in range(1, 999):
            batch = Batch("s", 1, seq, frames(seq, 1, 9000), records={"last": b"%d" % seq})
            try:
                await store.sessions.commit([batch])
            except StoreError:
                break
        assert 1 < seq < 998
        assert await read_all(store, "s") == frames(1, seq - 1, 9000)
        assert await store.sessions.get("s", "last") == b"%d" % (seq - 1)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        await store.ping()
        await store.sessions.commit([batch])
        """,
    )
    store = await open_store()
    assert await read_all(store, "s") == frames(1, int(await store.sessions.get("s", "last")), 9000)


async def test_streamed_frames_end_up_in_few_rows(quick_sweeps, open_store, folder):
    store = await open_store()
    await create(store, "s")
    for seq in range(1, 1001):
        await store.sessions.commit([Batch("s", 1, seq, frames(seq, 1, 200))])
    await until(lambda: sql(folder, "SELECT count(*) FROM journal") == [(0,)])
    assert sql(folder, "SELECT count(*) < 10, max(last_seq) FROM log") == [(True, 1000)]
    assert await read_all(store, "s") == frames(1, 1000, 200)


async def test_the_write_ahead_log_stays_bounded_under_constant_load(monkeypatch, open_store, folder):
    monkeypatch.setattr(checkpoints, "WAL_BYTES", 500_000)
    monkeypatch.setattr(checkpoints, "MAX_WAL_BYTES", 2_000_000)
    store = await open_store()
    await create(store, "s")
    for seq in range(1, 400):
        await store.sessions.commit([Batch("s", 1, seq, frames(seq, 1, 50_000))])
        await asyncio.sleep(0)
        assert (folder / "store.db-wal").stat().st_size < 2_200_000
    assert (folder / "store.db").stat().st_size > 15_000_000


def test_the_write_ahead_log_is_measured_by_its_use_and_not_by_its_file(tmp_path):
    path = f"{tmp_path}/any.db-wal"

    def is_past(size):
        with open(path, "rb") as wal:
            return checkpoints.wal_is_past(wal.fileno(), size)

    with closing(apsw.Connection(str(tmp_path / "any.db"))) as connection:
        connection.execute("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT zeroblob(500000)").fetchall()
        assert [is_past(size) for size in (100_000, 490_000, 600_000)] == [True, True, False]
        connection.execute("PRAGMA wal_checkpoint(RESTART); INSERT INTO t SELECT zeroblob(200000)").fetchall()
        assert os.path.getsize(path) > 500_000
        assert [is_past(size) for size in (100_000, 490_000)] == [True, False]
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        assert not is_past(0)


async def test_ephemeral_text_is_never_written(open_store, folder):
    store = await open_store()
    await create(store, "e", log=frames(1, 1), records={"k": b"v"}, ephemeral=True)
    await store.sessions.commit([Batch("e", 1, 2, frames(2, 1), records={"l": b"v"}, usage=[used("t", 1)])])
    for table, rows in {"journal": 0, "log": 0, "records": 0, "sessions": 1, "ledger": 1}.items():
        assert sql(folder, f"SELECT count(*) FROM {table}") == [(rows,)]


def keys_by_session(folder):
    return dict(sql(folder, "SELECT id, key FROM sessions JOIN keys USING (slot)"))


def names_found(keys, content):
    """Wherever a key lies, eight of its bytes are an aligned word. So one pass looks for every key."""
    names = {
        int.from_bytes(key[start : start + 8], sys.byteorder): name
        for name, key in keys.items()
        for start in range(8)
    }
    words = memoryview(content + bytes(-len(content) % 8)).cast("Q")
    return {names[word] for word in names.keys() & words}


@pytest.mark.parametrize("ending", ["waiting", "closing"])
async def test_no_text_or_key_of_a_deleted_session_stays_in_any_file(request, open_store, folder, ending):
    request.getfixturevalue("quick_sweeps" if ending == "waiting" else "no_sweeps")
    store, chance = await open_store(), random.Random(3)
    live, keys = {}, {}
    for round_ in range(3):  # enough for the pages of every table to split, merge and be reused
        live |= dict.fromkeys(await asyncio.gather(*(create(store, f"{round_}-{n}") for n in range(400))), 0)
        for _ in range(30):
            batches = []
            for name in chance.sample(sorted(live), 50):
                live[name] += 1
                text = b"private words " * chance.choices([1, 10, 900], [40, 40, 1])[0]
                drop = ["k"] if chance.random() < 0.2 else []
                batches.append(Batch(name, 1, live[name], [text], drop, {f"k{live[name] % 2}": text}))
            await store.sessions.commit(batches)
        keys |= keys_by_session(folder)
        deleted = chance.sample(sorted(live), 250)
        await asyncio.gather(*map(store.sessions.delete, deleted))
        live = {name: seq for name, seq in live.items() if name not in deleted}

    def only_live_keys_remain():
        content = folder_bytes(folder)
        assert b"private words" not in content
        return names_found(keys, content) == set(live)

    if ending == "closing":
        assert not only_live_keys_remain()
        await store.close()
    await until(lambda: sql(folder, "SELECT * FROM erasing") == [])
    await until(only_live_keys_remain)
    for table in ("log", "records"):
        assert sql(folder, f"SELECT * FROM {table} WHERE session NOT IN (SELECT number FROM sessions)") == []


async def test_erasing_resumes_after_a_crash(quick_sweeps, open_store, folder):
    store = await open_store()
    await create(store, "s", log=frames(1, 300, 5000), records={f"k{n}": b"v" for n in range(600)})
    await store.close()
    traces = [keys_by_session(folder)["s"], sql(folder, "SELECT frames FROM log")[3][0][9000:9032]]
    in_another_process(folder, 'await store.sessions.delete("s")')
    assert all(trace in folder_bytes(folder) for trace in traces)
    await open_store()
    await until(lambda: not any(trace in folder_bytes(folder) for trace in traces))
    await until(lambda: sql(folder, "SELECT 1 FROM erasing UNION SELECT 1 FROM records") == [])


async def test_a_backup_taken_while_running_has_every_commit(open_store, folder, tmp_path):
    store = await open_store()
    await create(store, "s", log=frames(1, 400, 200))
    await store.sessions.commit([Batch("s", 1, 401, frames(401, 2, 200), records={"k": b"v"})])
    (tmp_path / "restored").mkdir()
    sql(folder, f"VACUUM INTO '{tmp_path}/restored/store.db'")
    restored = SqliteStore(tmp_path / "restored", synchronous=True)
    await restored.open()
    assert (await read_all(restored, "s"), await restored.sessions.get("s", "k")) == (
        frames(1, 402, 200),
        b"v",
    )
    assert await restored.tokens.secret() == await store.tokens.secret()
    await restored.close()


async def test_no_question_takes_more_steps_in_a_larger_store(no_sweeps, folder):
    store = SqliteStore(folder, synchronous=False)
    await store.open()
    await create(store, "long", tags=("rare", "all"), open=True, at=0.0)
    questions = {
        "read": lambda: store.sessions.read("long", 5, 10, 9999),
        "snapshot": lambda: store.sessions.snapshot("long", ["m/0"]),
        "scan": lambda: store.sessions.scan("long", "m/", limit=5, reverse=True),
        "list": lambda: store.index.summaries(owner=None, tags=[], past=(9.0, "z"), limit=5),
        "list own": lambda: store.index.summaries(owner="ann", tags=[], past=(9.0, "z"), limit=5),
        "list common": lambda: store.index.summaries(owner=None, tags=["all"], past=(9.0, "z"), limit=5),
        "list rare": lambda: store.index.summaries(owner="ann", tags=["rare"], past=None, limit=5),
        "orphans": lambda: store.index.orphans("", 5),
        "idle": lambda: store.index.idle_since(9.0, 5),
        "totals": lambda: store.usage.totals("ann", 0),
        "usage": lambda: store.usage.ledger("ann", 3, 5),
        "create": lambda: create(store, os.urandom(8).hex(), key=os.urandom(8).hex()),
    }

    async def steps_after_adding(numbers):
        await asyncio.gather(*(create(store, f"s{n}", tags=("all",), at=float(n + 1)) for n in numbers))
        for n in numbers:
            turn = Batch("long", 1, n + 1, frames(n + 1, 1), [], {f"m/{n}": b"v"}, None, [used(f"t{n}", 1)])
            turn.settled, turn.summary = (
                (n + 1, n + 1),
                SessionSummary("long", "ann", 0.0, True, tags=("rare", "all")),
            )
            await store.sessions.commit([turn])
        counts = {}
        for name, ask in questions.items():
            steps = []
            store._database.sql.set_progress_handler(lambda steps=steps: steps.append(1) or False, 1)
            assert await ask()
            store._database.sql.set_progress_handler(None)
            counts[name] = len(steps)
        return counts

    small, large = await steps_after_adding(range(50)), await steps_after_adding(range(50, 500))
    await store.close()
    assert {name for name in questions if large[name] > 1.2 * small[name]} == set()
