"""Things that change while a command waits."""

import asyncio

import pytest

from tests.support.waiting import until
from turngate.access.caller import OPERATOR, Caller
from turngate.gateway import open_gateway
from turngate.protocol.errors import TurngateError
from turngate.sessions.machine.choices import NewSession
from turngate.settings import Limits, Settings


async def test_a_queued_turn_cannot_use_a_slot_that_its_session_gave_up_meanwhile(tmp_path):
    ann = Caller("ann")
    async with open_gateway(Settings(data_dir=tmp_path, limits=Limits(running_turns_per_user=1))) as gateway:
        registry, asked = gateway.registry, NewSession(tools=[{"name": "click"}])
        first, second = [await registry.open(await registry.create(ann, asked, None)) for _ in range(2)]
        await first.start_turn(ann, "/call click {}")
        async with gateway.store.quotas.exclusive("ann"):
            queueing = asyncio.create_task(first.start_turn(ann, "one more", queue=True))
            await until(first.lock.locked)
            await first.ended(await first.interrupt(None))
            await second.start_turn(OPERATOR, "/call click {}")
        with pytest.raises(TurngateError, match="running_turns_per_user"):
            await queueing
