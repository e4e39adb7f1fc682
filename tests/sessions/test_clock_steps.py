"""Schedules and deadlines when the clock is set. The gateway's `time.time` adds an offset from a file."""

import sys
import time

import pytest

from tests.support.chat import CLICK, Chat, configuration
from tests.support.gateway import Gateway
from tests.support.provider import Call
from turngate.protocol.clock import iso

DAY = 86400
SERVE_WITH_OFFSET = """
import pathlib, runpy, time
real = time.time
time.time = lambda: real() + float(pathlib.Path("offset").read_text())
runpy.run_module("turngate", run_name="__main__")"""


COMMAND = [sys.executable, "-c", SERVE_WITH_OFFSET]


@pytest.fixture
def set_clock(tmp_path):
    def set_offset(offset):
        (tmp_path / "draft").write_text(str(offset))
        (tmp_path / "draft").replace(tmp_path / "offset")

    set_offset(0)
    return set_offset


@pytest.mark.parametrize("step", [-3600, 3600])
async def test_a_tool_times_out_as_it_would_have_and_its_turn_does_not(tmp_path, provider, set_clock, step):
    with Gateway(tmp_path, configuration(provider, tool_timeout=1), command=COMMAND) as gateway:
        chat = Chat(gateway, provider, (await gateway.create(tools=[CLICK]))["id"])
        provider.reply(Call("click"))
        async with gateway.socket(chat.id) as tab:
            await chat.start("go")
            await tab.next("item/tool_request")
            set_clock(step)
            assert (await tab.next("request/resolved"))["outcome"] == "timeout"
            assert (await tab.next("turn/completed"))["stopReason"] == "completed"


async def test_a_turn_follows_the_wall_clock_and_starts_once(tmp_path, provider, set_clock):
    with Gateway(tmp_path, configuration(provider), command=COMMAND) as gateway:
        chat = Chat(gateway, provider, (await gateway.create())["id"])
        tomorrow = await chat.start("tomorrow", runAt=iso(time.time() + DAY))
        set_clock(2 * DAY)
        await chat.ended(tomorrow)

        set_clock(-DAY)
        await chat.start("today", runAt=iso(time.time()))
        await chat.ended(await chat.start("yesterday", runAt=iso(time.time() - DAY + 0.2)))
        assert [request.prompt for request in provider.requests] == ["tomorrow", "yesterday"]
        assert len((await chat.get())["scheduledTurns"]) == 1
