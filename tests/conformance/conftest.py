"""Conformance to Jan's RPC protocol, version 1, checked over stdio.

By default the suite runs the built-in runtime, plain and with `--strict`. To check another:

    TURNGATE_CONFORMANCE_COMMAND="jan cli agent rpc" pytest tests/conformance

The runtime gets a private HOME whose `.jan/config.toml` names a scripted model server on loopback.
Tests numbered 01 to 57 are the behaviours that Jan's own tests pin; the rest follow its documentation and
source. One that needs a feature only Jan has is skipped on the built-in runtime, with the reason.
The suite has not been run against a real Jan.
"""

import pytest
import pytest_asyncio

from tests.conformance.harness import COMMANDS, launch
from tests.support import forked

forked.preload("turngate.runtime.transports.jan.run_command")


@pytest.fixture(scope="module", params=COMMANDS)
def command(request):
    return COMMANDS[request.param]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_process(command):
    async with launch(command) as subject:
        await subject.greet()
        yield subject


@pytest_asyncio.fixture(loop_scope="module")
async def runtime(shared_process):
    """A process past its handshake, with no sessions. The tests of one module share it."""
    shared_process.frames.clear()
    shared_process.provider.reset()
    yield shared_process
    await shared_process.clear()
    shared_process.check_turns()
    assert shared_process.provider.violations == []


@pytest_asyncio.fixture(loop_scope="module")
async def fresh(command):
    """A process of the test's own, before its handshake."""
    async with launch(command) as subject:
        yield subject
