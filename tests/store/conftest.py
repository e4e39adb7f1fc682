import pytest

from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Postgres
from turngate.store.factory import make_store
from turngate.store.sqlite import sweeper


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    return postgres.reused_database()


@pytest.fixture
async def open_store(tmp_path):
    """Opens stores on one data folder, and closes them after the test. Nothing renews their leases."""
    opened = []

    async def start(database_url=None, *, node_url="http://a", lease=3600):
        store = make_store(tmp_path / "data", database_url, node_url=node_url, lease=lease, synchronous=False)
        await store.open()
        opened.append(store)
        return store

    yield start
    for store in opened:
        await store.close()


@pytest.fixture
def no_sweeps(monkeypatch):
    """For a test that must find a SQLite store as its last write left it, however long the test takes."""
    monkeypatch.setattr(sweeper, "SWEEP_INTERVAL", 3600)


@pytest.fixture(scope="session")
def through_pooler(postgres):
    with pgbouncer(postgres, "transaction") as through:
        yield through


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def backend(request):
    if request.param == "pgbouncer":
        return request.getfixturevalue("through_pooler")(request.getfixturevalue("database_url"))
    return request.getfixturevalue("database_url") if request.param == "postgres" else None


@pytest.fixture
async def store(open_store, backend):
    return await open_store(backend)
