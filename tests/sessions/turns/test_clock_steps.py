"""Schedules and deadlines when the clock is set."""

import time

import pytest

from tests.support.chat import CLICK, Chat, configuration
from tests.support.clock import ClockedGateway
from tests.support.provider import Call
from turngate.protocol.utils.clock import iso

DAY = 86400


@pytest.mark.parametrize("step", [-3600, 3600])
async def test_a_tool_times_out_as_it_would_have_and_its_turn_does_not(tmp_path, provider, step):
    with ClockedGateway(tmp_path, configuration(provider, tool_timeout=1)) as gateway:
        chat = Chat(gateway, provider, (await gateway.create(tools=[CLICK]))["id"])
        provider.reply(Call("click"))
        async with gateway.socket(chat.id) as tab:
            await chat.start("go")
            await tab.next("item/tool_request")
            gateway.set_clock(step)
            assert (await tab.next("request/resolved"))["outcome"] == "timeout"
            assert (await tab.next("turn/completed"))["stopReason"] == "completed"


async def test_a_turn_follows_the_wall_clock_and_starts_once(tmp_path, provider):
    with ClockedGateway(tmp_path, configuration(provider)) as gateway:
        chat = Chat(gateway, provider, (await gateway.create())["id"])
        tomorrow = await chat.start("tomorrow", runAt=iso(time.time() + DAY))
        gateway.set_clock(2 * DAY)
        await chat.ended(tomorrow)

        gateway.set_clock(-DAY)
        await chat.start("today", runAt=iso(time.time()))
        await chat.ended(await chat.start("yesterday", runAt=iso(time.time() - DAY + 0.2)))
        assert [request.prompt for request in provider.requests] == ["tomorrow", "yesterday"]
        assert len((await chat.get())["scheduledTurns"]) == 1
