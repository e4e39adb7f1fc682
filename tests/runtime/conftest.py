import pytest_asyncio

from tests.runtime.bench import RUNTIME, Bench, write_config
from tests.support import forked
from tests.support.provider import Provider

forked.preload("turngate.runtime.transports.jan.run_command")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def process(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Provider() as provider:
        async with Bench([*RUNTIME, "--config", write_config(home, provider)], home=home) as bench:
            bench.provider = provider
            await bench.handshake(capabilities={"history": True})
            yield bench
    assert (bench.process.returncode, bench.noise, bench.stderr) == (0, [], b"")


@pytest_asyncio.fixture(loop_scope="module")
async def runtime(process):
    process.frames.clear()
    process.provider.reset()
    yield process
    assert process.provider.violations == []


@pytest_asyncio.fixture(loop_scope="module")
async def provider(runtime):
    return runtime.provider
