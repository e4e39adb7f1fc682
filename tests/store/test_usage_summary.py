"""The ledger's sums, against adding up its entries one by one."""

import random
from collections import defaultdict
from dataclasses import replace

import pytest

from tests.store.samples import create
from turngate.protocol.usage import Usage
from turngate.store.base import Batch, UsageRow
from turngate.store.usage_summary import DAY, END_OF_TIME

START = 1_800_000_000
KEYS = {
    "owner": lambda row: row.owner,
    "model": lambda row: row.model,
    "day": lambda row: str(int(row.at // DAY)),
    "attributes.tenant": lambda row: row.attributes.get("tenant"),
    "attributes.id": lambda row: row.attributes.get("id"),
}


async def check(store, ledger, since, until):
    for group_by, key in KEYS.items():
        groups = defaultdict(list)
        for row in ledger:
            if since <= row.at < until:
                groups[key(row)].append(row)
        summary = await store.usage.summary(group_by, since, until)
        assert summary.keys() == groups.keys()
        for name, rows in groups.items():
            costs = [row.cost for row in rows if row.cost is not None]
            assert summary[name].turns == len({row.turn_id for row in rows if "turn" in row.turn_id})
            assert summary[name].usage == sum((row.usage for row in rows), Usage())
            assert summary[name].cost == (pytest.approx(sum(costs)) if costs else None)


async def test_any_range_sums_exactly_before_and_after_a_user_is_erased(store):
    dice, ledger = random.Random(2), []
    for turn in range(300):
        turn_id = f"turn_{turn}" if turn % 9 else f"title_{turn}"
        owner = dice.choice(["ann", "bob", None])
        at = START + dice.choice([dice.uniform(0, 100 * DAY), dice.uniform(0, DAY), dice.randrange(9) * DAY])
        attributes = dice.choice([{}, {"tenant": 'a"c\\mé'}, {"tenant": "ann", "id": owner or "nobody"}])
        for model in dice.sample(["priced", "free"], dice.randint(1, 2)):
            usage = Usage(*(dice.randrange(1000) for _ in range(6)))
            cost = dice.random() if model == "priced" else None
            ledger.append(UsageRow(owner, "s", turn_id, model, at, usage, False, attributes, cost))
    await create(store, "s", owner=None)
    for part in (ledger[:101], ledger[101:], ledger[:5]):  # The last is a repeated commit.
        await store.sessions.commit([Batch("s", 1, 1, usage=part)])
    ranges = [(0, END_OF_TIME), *(sorted(row.at for row in dice.sample(ledger, 2)) for _ in range(8))]
    for since, until in ranges:
        await check(store, ledger, since, until)

    await store.users.begin_erasure("ann")
    await store.users.finish_erasure("ann")
    erased = [
        replace(row, owner=None, attributes={k: v for k, v in row.attributes.items() if v != "ann"})
        if row.owner == "ann"
        else row
        for row in ledger
    ]
    assert [row for _, row in await store.usage.ledger(None, 0, 1000)] == erased
    assert await store._sql.fetch("SELECT key FROM usage_sums WHERE entries = 0") == []
    for since, until in ranges[:3]:
        await check(store, erased, since, until)
