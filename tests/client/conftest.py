import secrets

import pytest

from tests.client.relay import relay_to
from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.provider import Provider
from turngate.client import Client


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider
        assert provider.violations == []


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider):
    """Its default model is `demo/echo`; `main/scripted` is the provider's."""
    config = {"providers": provider_config(provider)["providers"], "auth": {"api_keys": [KEY]}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.fixture
def user():
    """A name that no other test uses."""
    return f"user-{secrets.token_hex(4)}"


@pytest.fixture
async def client(gateway):
    async with Client(gateway.url, KEY) as client:
        yield client


@pytest.fixture
async def relay(gateway):
    async with relay_to(gateway.url) as relay:
        yield relay


@pytest.fixture
async def flaky(relay):
    """A client whose connections pass through `relay`."""
    async with Client(relay.url, KEY) as client:
        yield client
