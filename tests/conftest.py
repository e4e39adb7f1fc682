import gc
import itertools
from contextlib import ExitStack

import pytest
from hypothesis.internal.conjecture import providers
from xdist.scheduler import LoadFileScheduling

from tests.support.gateway import Gateway
from tests.support.provider import Provider

Gateway.forks = True
# Hypothesis would draw on the literals of every module imported so far, so that even seeded examples
# would depend on which tests the worker has run. It has no setting for this.
providers._get_local_constants = providers.Constants

SHARE_RUNTIMES = tuple(
    f"tests/drivers/end_to_end/test_{name}.py"
    for name in ("any_order", "features", "oda", "prompts", "tools")
)
SHARE_WHEELS = ("tests/packaging/test_install.py", "tests/test_readme.py", "tests/deploy/test_image.py")
SHARE_CHAT_LIBRARIES = ("tests/api/adapters/",)
ONE_WORKER = (SHARE_RUNTIMES, SHARE_WHEELS, SHARE_CHAT_LIBRARIES)
"""Each group of files shares a costly set-up: six runtimes, downloaded dependencies, or a Node process."""

SLOWEST = (
    *SHARE_RUNTIMES,
    *SHARE_WHEELS,
    "tests/test_real_model",
    "tests/drivers/acp/test_real",
    "tests/chaos",
    "tests/benchmarks",
)
"""These start first, so that no worker is left with a long file when the others have finished."""


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives until the end, so the garbage collector need never look through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_make_parametrize_id(val, argname):
    """Bytes may hold the time, as gzip's do, and parallel workers must agree on every test's id."""
    return argname if isinstance(val, bytes) else None


class ByFile(LoadFileScheduling):
    def _split_scope(self, nodeid):
        file = super()._split_scope(nodeid)
        return next((group[0] for group in ONE_WORKER if file.startswith(group)), file)


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST))


def pytest_collection_finish():
    """A full collection would scan every test and library, and stop the running test for a second."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture
def provider():
    """A scripted model server, which must never be sent a malformed conversation."""
    with Provider() as provider:
        yield provider
        assert provider.violations == []


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """A gateway with no configuration, shared by a module's tests."""
    with Gateway(tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway


@pytest.fixture
def start_gateway(tmp_path):
    """Starts gateways of this test's own, each with the given configuration."""
    numbers = itertools.count(1)
    with ExitStack() as stack:

        def start(config=None, **options):
            return stack.enter_context(Gateway(tmp_path / f"gateway-{next(numbers)}", config, **options))

        yield start
