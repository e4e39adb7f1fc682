"""How a search and a usage summary grow with the store: at 10,000 sessions, and at 100,000.

    python -m benchmarks.search [sqlite] [postgres]

One real session is copied with SQL. Each copy gets 30 words of its own choice, one of 200 owners and one
ledger entry, at some time in 90 days. The two gateways are asked in turn, so that noise reaches both alike.
Each figure is the median time of an HTTP request, in milliseconds.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

import apsw
import asyncpg

from tests.support.gateway import KEY, Gateway
from tests.support.postgres import Postgres
from turngate.sessions.search.terms import message_terms

SIZES = (10_000, 100_000)
ROUNDS = 21
MAX_MILLISECONDS, MAX_GROWTH = 100, 2
OWNERS, WORDS, VOCABULARY = 200, 30, 50_000
NOW, SPAN = time.time(), 90 * 86400
SHARES = {"most": 0.9, "tenth": 0.1, "other": 0.1, "fiftieth": 0.02, "hundredth": 0.01, "退款": 0.005}
"""Words that this share of the sessions have, besides those that follow Zipf's law."""

_MONTH_AGO = datetime.fromtimestamp(NOW - 30 * 86400, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
REQUESTS = {
    "search: a word in 90% of sessions": "/v1/sessions?q=most",
    "search: a word in 10%": "/v1/sessions?q=tenth",
    "search: a word in 2%": "/v1/sessions?q=fiftieth",
    "search: a word in 1%": "/v1/sessions?q=hundredth",
    "search: a Chinese word in 0.5%": "/v1/sessions?q=退款",
    "search: a word in none": "/v1/sessions?q=nowhere",
    "search: two words, each in 10%": "/v1/sessions?q=tenth+other",
    "search: one owner's, a word in 90%": "/v1/sessions?q=most&owner=user-7&limit=20",
    "summary: by owner": "/v1/usage/summary?groupBy=owner",
    "summary: by day": "/v1/usage/summary?groupBy=day",
    "summary: by model, last 30 days": f"/v1/usage/summary?groupBy=model&since={_MONTH_AGO}",
    "summary: by tenant, last 30 days": f"/v1/usage/summary?groupBy=attributes.tenant&since={_MONTH_AGO}",
    "summary: by owner, last 30 days": f"/v1/usage/summary?groupBy=owner&since={_MONTH_AGO}",
}
_COPIES = "CREATE TEMP TABLE copies (n bigint, id text, owner text, at float8, attributes text, terms text)"
_SESSION = "number, id, owner, updated_at, open, size, live_tokens, tags, ephemeral"
_COPY_SESSIONS = "SELECT n, c.id, c.owner, at, open, size, 0, tags, ephemeral{} FROM copies c, sessions"
_FILL = """
    INSERT INTO records SELECT n, key, value FROM copies, records
    WHERE session = 1 AND key IN ('config', 'state') ORDER BY n;
    INSERT INTO ledger (
        position, owner, session_id, turn_id, model, at, prompt_tokens, completion_tokens, total_tokens,
        cached_tokens, estimated, attributes, cost
    ) SELECT n, owner, id, id, 'main/m' || (n % 3), at, 900, 100, 1000, 0, false, attributes, 0.001
    FROM copies;
    UPDATE search_sessions SET changed_at = NULL;"""


def copies(count: int) -> list[tuple[Any, ...]]:
    dice = random.Random(count)
    vocabulary = [message_terms(f"word{rank}")[0] for rank in range(VOCABULARY)]
    weights = list(accumulate(1 / (rank + 1) for rank in range(VOCABULARY)))
    planted = [(message_terms(word), share) for word, share in SHARES.items()]
    made = []
    for number in range(2, count + 1):
        terms = set(dice.choices(vocabulary, cum_weights=weights, k=WORDS))
        terms.update(term for its, share in planted if dice.random() < share for term in its)
        owner, at = dice.randrange(OWNERS), NOW - SPAN * (1 - number / count)
        session_id, attributes = f"ses_{dice.getrandbits(128):032x}", f'{{"tenant":"t{owner % 20}"}}'
        made.append((number, session_id, f"user-{owner}", at, attributes, " ".join(sorted(terms))))
    return made


def fill_sqlite(path: Path, count: int) -> None:
    with closing(apsw.Connection(str(path))) as sql, sql:
        sql.execute(f"PRAGMA cache_size = -200000; {_COPIES}")
        sql.executemany("INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?)", copies(count))
        sql.execute(f"INSERT INTO sessions ({_SESSION}, slot) {_COPY_SESSIONS.format(', slot')}; {_FILL}")
        sql.execute("INSERT INTO search_terms SELECT n << 24, 0, terms FROM copies")


async def fill_postgres(url: str, count: int) -> None:
    connection = await asyncpg.connect(url, server_settings={"search_path": "turngate"})
    await connection.execute(_COPIES)
    await connection.copy_records_to_table("copies", records=copies(count))
    await connection.execute(f"INSERT INTO sessions ({_SESSION}) {_COPY_SESSIONS.format('')}; {_FILL}")
    await connection.execute(
        "INSERT INTO search_terms (session_id, title, terms) SELECT id, false, terms FROM copies"
    )
    await connection.execute("VACUUM ANALYZE")
    await connection.close()


async def filled(stack: ExitStack, count: int, postgres: Postgres | None) -> Gateway:
    url = postgres.new_database() if postgres else None
    config = {"auth": {"api_keys": [KEY]}, **({"database_url": url} if url else {})}
    gateway: Gateway = stack.enter_context(
        Gateway(stack.enter_context(tempfile.TemporaryDirectory()), config)
    )
    await gateway.turn((await gateway.create(owner="user-7"))["id"], "Hello")
    gateway.stop()
    if url:
        await fill_postgres(url, count)
    else:
        fill_sqlite(gateway.data_dir / "store.db", count)
    gateway.start()
    return gateway


async def measure(database: str) -> bool:
    """Print the figures, and return whether they all meet the targets."""
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(autovacuum=True)) if database == "postgres" else None
        clients = [(await filled(stack, count, postgres)).client() for count in SIZES]
        print(f"{database:38}{SIZES[0]:>9,}{SIZES[1]:>9,}   growth   results")
        met = True
        for name, path in REQUESTS.items():
            times: list[list[float]] = [[], []]
            for _ in range(ROUNDS):
                for client, taken in zip(clients, times, strict=True):
                    began = time.perf_counter()
                    reply = (await client.get(path)).raise_for_status()
                    taken.append((time.perf_counter() - began) * 1000)
            small, large = map(statistics.median, times)
            results = len(next(iter(reply.json().values())))
            fits = large < MAX_MILLISECONDS and large <= MAX_GROWTH * small
            verdict = "" if fits else "  MISSED"
            print(f"{name:38}{small:9.1f}{large:9.1f}{large / small:9.2f}{results:10}{verdict}")
            met &= fits
        for client in clients:
            await client.aclose()
        return met


if __name__ == "__main__":
    outcomes = [asyncio.run(measure(database)) for database in sys.argv[1:] or ("sqlite", "postgres")]
    sys.exit(not all(outcomes))
