"""One gateway that runs every runtime, shared by a module. A test that takes `subject` runs on each."""

import pytest

from tests.runtimes import table
from tests.runtimes.subject import Subject, every_runtime
from tests.support.gateway import Gateway
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def server():
    with Provider() as server:
        yield server


@pytest.fixture
def provider(server):
    server.reset()
    yield server
    assert server.violations == []


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, server):
    with Gateway(tmp_path_factory.mktemp("gateway"), every_runtime(server)) as gateway:
        yield gateway


@pytest.fixture(params=table.COLUMNS)
async def subject(request, gateway, provider):
    subject = Subject(gateway, request.param)
    yield subject
    await subject.clear()
