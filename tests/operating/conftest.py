"""One gateway for each database."""

import pytest

from tests.support.gateway import KEY, Gateway
from tests.support.postgres import Postgres


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def config(request):
    config = {"auth": {"api_keys": [KEY]}}
    if request.param == "postgres":
        config["database_url"] = request.getfixturevalue("postgres").new_database()
    return config


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, config):
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway
