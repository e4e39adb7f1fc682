import pytest

from tests.runtime.providers.direct import Direct
from tests.support.provider import Provider


@pytest.fixture(scope="session")
def scripted():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def direct(scripted):
    """The runtime's model client in this process, and the scripted server that it asks."""
    scripted.reset()
    direct = Direct(scripted)
    yield direct
    await direct.client.close()
    assert scripted.violations == []
