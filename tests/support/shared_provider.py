"""Fixtures for a conftest to adopt, where a module's gateway needs one model server for all its tests."""

import pytest

from tests.support.provider import Provider


@pytest.fixture(scope="module")
def model_server():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(model_server):
    model_server.reset()
    yield model_server
    assert model_server.violations == []
