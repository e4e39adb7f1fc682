"""Fixtures for the tests of access and of the API, whose conftest.py files import them."""

import uuid

import pytest

from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def model():
    """A scripted provider that a module's tests share, so they queue replies with `when`."""
    with Provider() as provider:
        yield provider
        assert provider.violations == []


@pytest.fixture(scope="module")
def gateway(request, tmp_path_factory, model):
    """A gateway with an operator key, and the module's `CONFIG`. It lists `main/scripted` beside echo."""
    config = getattr(request.module, "CONFIG", {})
    auth = {"api_keys": [KEY], **config.get("auth", {})}
    config = {"providers": provider_config(model)["providers"], **config, "auth": auth}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.fixture
def user():
    """A name that no other test uses, so that quotas and revocations start afresh."""
    return f"user-{uuid.uuid4().hex}"


@pytest.fixture
async def token(gateway, user):
    return await gateway.token(user)
