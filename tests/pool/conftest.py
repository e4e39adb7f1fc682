import asyncio

import pytest

from tests.drivers.jan_rig import Rig
from turngate.pool import Pool
from turngate.settings import Limits, RuntimeSettings


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture
async def start_pool(rig):
    """Starts a pool of real processes, given a runtime's table such as `rig.standin()`."""
    pools = []

    async def start(config, **limits):
        driver = rig.driver(config, limits=limits)
        pools.append(pool := Pool("r", driver, RuntimeSettings(**config), Limits(**limits)))
        await pool.start()
        return pool

    yield start
    await asyncio.gather(*(pool.stop() for pool in pools))
