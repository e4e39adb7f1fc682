"""PostgreSQL as managed services hand it out: pasted URLs, poolers, proxies, crowds and slow links."""

import asyncio
import subprocess

import asyncpg
import pytest

from tests.store.released.make import FOLDER
from tests.store.samples import create, frames, read_all
from tests.support.gateway import KEY
from tests.support.link import Link
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Postgres
from tests.support.waiting import until
from turngate.protocol.errors import StartupError
from turngate.sessions.stranded import describe_stranded
from turngate.settings import Settings
from turngate.store.backup import back_up, restore
from turngate.store.base import Batch, StoreError
from turngate.store.factory import inspect_store
from turngate.store.postgres import connections, node

SETTINGS = "SELECT current_setting('search_path'), current_setting('synchronous_commit')"


def as_configured(pasted):
    settings = Settings(database_url=pasted, node_url="http://a", auth={"api_keys": [KEY]})
    return settings.database_url.get_secret_value()


@pytest.mark.parametrize("mode", ["session", "transaction"])
async def test_nodes_work_behind_pgbouncer_and_leave_nothing_on_its_connections(
    open_store, postgres, database_url, tmp_path, mode
):
    postgres.sql(
        database_url, f"ALTER DATABASE {database_url.rpartition('/')[2]} SET synchronous_commit = off"
    )
    with pgbouncer(postgres, mode) as through:
        url = through(database_url)
        a, b = await asyncio.gather(*(open_store(url, node_url=f"http://{name}") for name in "ab"))
        names = [f"s{number}" for number in range(20)]
        await asyncio.gather(*(create(a, name, log=frames(1, 1)) for name in names))
        assert await a.sessions.commit([Batch(name, 1, 2, frames(2, 1)) for name in names]) == set()
        await a.sessions.release("s0", 1)
        assert (await b.sessions.acquire("s0"), await b.nodes.locate("s1")) == (2, "http://a")
        assert await a.sessions.commit([Batch("s0", 1, 3, frames(3, 1))]) == {"s0"}
        assert await asyncio.gather(*(read_all(b, name) for name in names)) == [frames(1, 2)] * 20
        assert await a._node.pool.fetch(SETTINGS) == [("turngate", "local")]
        assert {postgres.sql(url, SETTINGS) for _ in range(3)} == {'"$user", public|off'}

        async with inspect_store(tmp_path, url) as found:
            assert (found.describe(), await found.agents()) == ("format 2", [])
        assert await back_up(tmp_path, url, tmp_path / "backup") == 20
        assert (await restore(tmp_path / "new", through(postgres.new_database()), tmp_path / "backup"))[
            0
        ] == 20
        await asyncio.gather(a.close(), b.close())


async def test_behind_a_pooler_a_commit_that_was_given_up_on_cannot_land_later(
    open_store, database_url, through_pooler, postgres
):
    store = await open_store(through_pooler(database_url))
    for name in ("blocked", "s"):
        await create(store, name)
    blocker = await asyncpg.connect(database_url)
    async with blocker.transaction():
        await blocker.execute("SELECT FROM turngate.sessions WHERE id = 'blocked' FOR UPDATE")
        store._node.writer._timeout = 1
        with pytest.raises(StoreError):
            await store.sessions.commit([Batch("blocked", 1, 1), Batch("s", 1, 1, records={"k": b"old"})])
        store._node.writer._timeout = connections.QUERY_TIMEOUT
        await store.sessions.commit([Batch("s", 1, 1, records={"k": b"new"})])
    await blocker.close()
    busy = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'WITH held%' AND state <> 'idle'"
    await until(lambda: postgres.sql(database_url, busy) == "0")
    assert await store.sessions.get("s", "k") == b"new"


async def test_a_look_at_an_older_store_changes_nothing(postgres, database_url, tmp_path):
    """This is how `turngate doctor` of a newer version sees the store of a running gateway."""
    dump = FOLDER / "postgres-format-1/store.sql"
    subprocess.run([postgres.programs / "psql", "-Xqf", dump, database_url], check=True, capture_output=True)
    async with inspect_store(tmp_path, database_url) as found:
        assert found.describe() == "format 1; the next start migrates it"
        assert await describe_stranded(Settings(runtimes={"main": {}}), found.every_record("config"))
    assert postgres.sql(database_url, "SELECT max(version) FROM turngate.formats") == "1"


async def test_a_store_is_not_migrated_under_an_older_node(open_store, postgres, database_url):
    dump = FOLDER / "postgres-format-1/store.sql"
    subprocess.run([postgres.programs / "psql", "-Xqf", dump, database_url], check=True, capture_output=True)
    name = postgres.sql(database_url, "SELECT process FROM turngate.nodes")
    old_node = await asyncpg.connect(database_url, server_settings={"application_name": name})

    with pytest.raises(StartupError, match="stop every old node"):
        await open_store(database_url)

    assert await old_node.fetchval("SELECT max(version) FROM turngate.formats") == 1
    await old_node.close()
    connected = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}'"
    await until(lambda: postgres.sql(database_url, connected) == "0")
    await open_store(database_url)
    assert postgres.sql(database_url, "SELECT max(version) FROM turngate.formats") == "2"


async def test_a_proxy_may_drop_the_start_up_parameters(open_store, postgres, database_url):
    def only_user_and_database(packet):
        words = packet[8:].split(b"\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        kept = b"".join(b"%b\0%b\0" % pair for pair in pairs if pair[0] in (b"user", b"database"))
        return (len(kept) + 9).to_bytes(4) + packet[4:8] + kept + b"\0"

    with Link(postgres.port, rewrite=only_user_and_database) as link:
        url = database_url.replace(f":{postgres.port}/", f":{link.port}/") + "?sslmode=disable"
        store = await open_store(url)
        await create(store, "s", log=frames(1, 1))
        assert await store.sessions.commit([Batch("s", 1, 2, frames(2, 1))]) == set()
        assert await read_all(store, "s") == frames(1, 2)
        await store.close()


async def test_a_url_works_as_a_service_hands_it_out(open_store, monkeypatch):
    async def encrypted(pasted):
        store = await open_store(as_configured(pasted))
        ((answer,),) = await store._node.pool.fetch(
            "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        )
        await store.close()
        return answer

    with Postgres() as postgres:
        url = postgres.new_database()
        with pytest.raises(StartupError, match="SSL"):
            await encrypted(f"{url}?ssl=true")
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db"
        output = "-addext subjectAltName=IP:127.0.0.1 -keyout data/server.key -out data/server.crt"
        subprocess.run(
            f"{request} {output}".split(),
            cwd=postgres.folder,
            check=True,
            capture_output=True,
            **postgres.account,
        )
        postgres.sql(url, "ALTER SYSTEM SET ssl = on")
        postgres.stop()
        postgres.start()

        for pasted in (
            f"psql '{url}?sslmode=require&channel_binding=prefer'",
            f"{url}?channel_binding=require&sslrootcert={postgres.folder}/data/server.crt",
            f'"{url}?ssl=true&connect_timeout=10&keepalives=1"',
            f"jdbc:{url}?sslmode=no-verify&currentSchema=public",
            f"{url}?sslmode=require&pgbouncer=true&connection_limit=1&schema=public&supa=base-pooler.x",
            f"{url}?sslmode=require&options=-c%20work_mem%3D8MB&application_name=mine",
        ):
            assert await encrypted(pasted), pasted
        assert not await encrypted(f"{url}?ssl=false")
        with pytest.raises(StartupError, match="sslmod"):
            await encrypted(f"{url}?sslmod=require")
        with pytest.raises(StartupError, match="certificate verify failed"):
            await encrypted(f"{url}?sslrootcert=system")
        for required in ("sslmode=require&channel_binding=require", "gssencmode=require"):
            with pytest.raises(StartupError, match=r"certificate verify failed.*=require.*sslrootcert"):
                await encrypted(f"{url}?{required}")
        monkeypatch.setenv("SSL_CERT_FILE", str(postgres.folder / "data/server.crt"))
        assert await encrypted(f"{url}?sslmode=require&channel_binding=require")
        assert await encrypted(f"{url}?sslmode=verify-full&sslrootcert=system")


async def test_a_crowd_gets_its_turn_on_a_busy_database_and_fails_together_on_a_lost_one(
    open_store, postgres, database_url, monkeypatch
):
    monkeypatch.setattr(node, "POOL_SIZE", 1)
    with Link(postgres.port) as link:
        store = await open_store(database_url.replace(f":{postgres.port}/", f":{link.port}/"))
        pool = store._node.pool
        pool._timeout = 6
        crowd = [pool.fetch("SELECT 1 FROM pg_sleep(0.07)") for _ in range(100)]
        assert await asyncio.gather(*crowd) == [[(1,)]] * 100

        link.frozen, pool._timeout = True, 1
        outcomes = await asyncio.gather(*(store.ping() for _ in range(2000)), return_exceptions=True)
        assert {str(outcome) for outcome in outcomes} == {"the store is not answering"}
        link.frozen, pool._timeout = False, connections.QUERY_TIMEOUT
        await store.close()


async def test_a_large_write_gets_the_time_that_its_size_needs(open_store, postgres, database_url):
    with Link(postgres.port) as link:
        store = await open_store(database_url.replace(f":{postgres.port}/", f":{link.port}/"))
        await create(store, "s")
        link.rate, store._node.bulk._timeout = 2_000_000, 0.5
        assert await store.sessions.commit([Batch("s", 1, 1, frames(1, 1, 3_000_000))]) == set()
        assert await read_all(store, "s") == frames(1, 1, 3_000_000)
        await store.close()
