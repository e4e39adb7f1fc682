"""Delivery to clients that are behind."""

import pytest

from turngate.access.caller import OPERATOR
from turngate.gateway import open_gateway
from turngate.protocol.errors import Closing
from turngate.protocol.jsonio import decode
from turngate.sessions.log.feed import FeedClosedError
from turngate.sessions.machine.choices import NewSession
from turngate.settings import Settings


async def test_a_client_that_is_behind_is_told_that_its_session_was_deleted(tmp_path):
    async with open_gateway(Settings(data_dir=tmp_path)) as gateway:
        registry = gateway.registry
        session = await registry.open(await registry.create(OPERATOR, NewSession(), None))
        await session.update(OPERATOR, {"title": "never read"})
        with session.subscribe(0) as subscription:
            await registry.delete(session)
            assert [decode(frame)["method"] for frame in await subscription.next()] == ["session/deleted"]
            assert subscription.cursor == 2
            with pytest.raises(FeedClosedError) as closed:
                await subscription.next()
        assert closed.value.code is Closing.NOT_FOUND
