"""Scheduled turns when the wall clock is set. The gateway's `time.time` adds an offset from a file."""

import sys
import time

from tests.support.chat import Chat, configuration
from tests.support.gateway import Gateway
from turngate.protocol.clock import iso

DAY = 86400
SERVE_WITH_OFFSET = """
import pathlib, runpy, time
real = time.time
time.time = lambda: real() + float(pathlib.Path("offset").read_text())
runpy.run_module("turngate", run_name="__main__")"""


async def test_a_turn_follows_the_wall_clock_and_starts_once(tmp_path, provider):
    def set_clock(offset):
        (tmp_path / "draft").write_text(str(offset))
        (tmp_path / "draft").replace(tmp_path / "offset")

    set_clock(0)
    command = [sys.executable, "-c", SERVE_WITH_OFFSET]
    with Gateway(tmp_path, configuration(provider), command=command) as gateway:
        chat = Chat(gateway, provider, (await gateway.create())["id"])
        tomorrow = await chat.start("tomorrow", runAt=iso(time.time() + DAY))
        set_clock(2 * DAY)
        await chat.ended(tomorrow)

        set_clock(-DAY)
        await chat.start("today", runAt=iso(time.time()))
        await chat.ended(await chat.start("yesterday", runAt=iso(time.time() - DAY + 0.2)))
        assert [request.prompt for request in provider.requests] == ["tomorrow", "yesterday"]
        assert len((await chat.get())["scheduledTurns"]) == 1
