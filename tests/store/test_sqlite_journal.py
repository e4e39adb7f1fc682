"""How frames lie in the SQLite file: packed in the log, and under a passing key in the journal."""

import json
from contextlib import closing

import apsw
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.store.samples import create, frames, read_all
from tests.support.waiting import until
from turngate.store.base import Batch
from turngate.store.sqlite import sweeper
from turngate.store.sqlite.packing import pack, unpack

lines = st.binary(max_size=300).map(lambda data: data.replace(b"\n", b""))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(lines, st.lists(st.tuples(st.integers(0, 2), lines), min_size=1, max_size=12))
def test_any_frames_unpack_as_they_were(beginning, rests):
    run = [beginning * repeats + rest for repeats, rest in rests]
    assert unpack(pack(run)) == run


def test_a_run_of_tokens_keeps_its_ids_once():
    ids = {"method": "item/token", "sessionId": "s" * 36, "turnId": "t" * 37}
    run = [json.dumps(ids | {"seq": seq, "text": "é"}).encode() for seq in range(95, 195)]
    assert pack(run).count(b"s" * 36) == 1
    assert unpack(pack(run)) == run


async def test_a_delete_destroys_the_key_that_its_journal_rows_had(monkeypatch, open_store, tmp_path):
    def column(query):
        with closing(apsw.Connection(str(tmp_path / "data" / "store.db"))) as sql:
            sql.set_busy_timeout(5000)
            return [value for (value,) in sql.execute(query)]

    monkeypatch.setattr(sweeper, "SWEEP_INTERVAL", 0.02)
    store = await open_store()
    await until(lambda: column("SELECT count(*) FROM free_slots") == [1])  # the sweep that follows a start
    for name in ("deleted", "kept"):
        await create(store, name)
        await store.sessions.commit([Batch(name, 1, 1, frames(1, 3))])
    (key,) = column("SELECT DISTINCT key FROM keys JOIN journal USING (slot)")
    await store.sessions.delete("deleted")

    await until(lambda: key not in column("SELECT key FROM keys"))
    assert await read_all(store, "kept") == frames(1, 3)
    await store.close()
    assert key not in (tmp_path / "data" / "store.db").read_bytes()
    assert await read_all(await open_store(), "kept") == frames(1, 3)
