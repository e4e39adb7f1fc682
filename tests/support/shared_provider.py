"""Fixtures for a conftest to adopt, where a module's gateway needs one model server for all its tests."""

import pytest

from tests.support.provider import Provider


def model_server_fixture(scope="module", **options):
    """A `model_server` with these options of `Provider`."""

    @pytest.fixture(scope=scope)
    def model_server():
        with Provider(**options) as provider:
            yield provider

    return model_server


model_server = model_server_fixture()


@pytest.fixture
def provider(model_server):
    model_server.reset()
    yield model_server
    assert model_server.violations == []
