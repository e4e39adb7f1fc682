import pytest

from tests.drivers.acp.rig import PROVIDER_KEY
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def model_server():
    with Provider(key=PROVIDER_KEY) as provider:
        yield provider


@pytest.fixture
def provider(model_server):
    model_server.reset()
    yield model_server
    assert model_server.violations == []
