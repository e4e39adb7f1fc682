"""A listing gives the same sessions whichever index it starts from."""

import random

from tests.store.samples import create
from turngate.store import session_index

TERMS = {"aaaaaaaaaaaa": 0.9, "bbbbbbbbbbbb": 0.4, "cccccccccccc": 0.05}


async def test_every_plan_finds_what_a_look_at_each_session_finds(store, monkeypatch):
    monkeypatch.setattr(session_index, "MAX_SORTED", 10)
    monkeypatch.setattr(session_index, "WALK_STEP", 5)
    dice, sessions = random.Random(1), []
    for number in range(60):
        name, owner, is_open = f"s{number:02}", dice.choice(["ann"] * 20 + ["bob"]), dice.random() < 0.3
        tags, terms = (
            ("red",) * (dice.random() < 0.5),
            [t for t, odds in TERMS.items() if dice.random() < odds],
        )
        await create(store, name, owner=owner, at=float(number // 3), open=is_open, tags=tags)
        unindexed = await store.search.unindexed(name)
        for term in terms:
            await store.search.add(unindexed, False, [term])
        sessions.insert(0, (name, owner, is_open, {*tags, *terms}))

    for _ in range(60):
        owner, is_open = dice.choice([None, "ann", "bob"]), dice.choice([None, None, True, False])
        tags, terms = dice.choice([[], ["red"]]), dice.sample(list(TERMS), dice.randint(1, 2))
        found, past = [], None
        while page := await store.index.summaries(
            owner=owner, tags=tags, terms=terms, open=is_open, past=past, limit=7
        ):
            found += [each.id for each in page]
            past = page[-1].updated_at, page[-1].id
        assert found == [
            name
            for name, its_owner, its_open, has in sessions
            if owner in (None, its_owner) and is_open in (None, its_open) and has >= {*tags, *terms}
        ]


async def test_terms_that_were_read_before_a_delete_are_not_written_after_it(store):
    await create(store, "s")
    unindexed = await store.search.unindexed("s")
    await store.sessions.delete("s")
    await store.search.add(unindexed, False, list(TERMS))
    assert await store._sql.fetch("SELECT terms FROM search_terms") == []


async def test_a_session_with_an_open_turn_waits_longer_to_be_indexed(store):
    await create(store, "idle", at=10.0)
    await create(store, "busy", at=11.0, open=True)
    assert await store.search.waiting(5.0, 5.0, 9) == []
    assert await store.search.waiting(20.0, 5.0, 9) == ["idle"]
    assert await store.search.waiting(20.0, 15.0, 9) == ["busy", "idle"]
