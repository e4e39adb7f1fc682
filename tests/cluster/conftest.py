import pytest

from tests.cluster.nodes import Nodes
from tests.support.postgres import Postgres


@pytest.fixture(scope="package")
def shared_postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def nodes(tmp_path, shared_postgres):
    """An empty cluster of this test's own."""
    with Nodes(tmp_path, shared_postgres, shared_postgres.reused_database()) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def module_nodes(tmp_path_factory, shared_postgres):
    with Nodes(tmp_path_factory.mktemp("cluster"), shared_postgres) as nodes:
        yield nodes
