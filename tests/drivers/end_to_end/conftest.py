"""One gateway that runs every runtime, shared by a module. A test that takes `subject` runs on each."""

import pytest

from tests.drivers.end_to_end import table
from tests.drivers.end_to_end.subject import Subject, every_runtime
from tests.support import shared_provider
from tests.support.gateway import Gateway

model_server, provider = shared_provider.model_server, shared_provider.provider


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    with Gateway(tmp_path_factory.mktemp("gateway"), every_runtime(model_server)) as gateway:
        yield gateway


@pytest.fixture(params=table.COLUMNS)
async def subject(request, gateway, provider):
    subject = Subject(gateway, request.param)
    yield subject
    await subject.clear()
