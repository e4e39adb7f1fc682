"""A session moves from a real Oda that is stopped or killed to another, which the tests share."""

import asyncio
import os
import signal

import pytest
import pytest_asyncio

from tests.drivers.end_to_end.media import files_with, image_part, png
from tests.drivers.end_to_end.oda import (
    KEY,
    RecordingSink,
    complete,
    oda_driver,
    oda_program,
    open_session,
    running,
)
from tests.support import shared_provider
from tests.support.provider import Call, Gate
from tests.support.waiting import PATIENCE, until
from turngate.protocol.tools import Tool

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("shared_oda_cache")]
model_server, provider = shared_provider.model_server_fixture(key=KEY), shared_provider.provider
both_kinds = pytest.mark.parametrize("driver", ["plugin", "stock"], indirect=True)


@pytest.fixture(scope="module")
def driver(request, tmp_path_factory, model_server):
    options = {"command": [oda_program()]} if request.param == "stock" else {}
    return oda_driver(tmp_path_factory.mktemp("oda"), model_server, **options)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pair(driver):
    """Two processes that start together in an empty folder. One test stops the first; none the second."""
    runtimes = [driver.runtime(None) for _ in range(2)]
    try:
        await asyncio.gather(*(runtime.start(lambda reason: None) for runtime in runtimes))
        yield runtimes
    finally:
        await asyncio.gather(*(runtime.stop() for runtime in runtimes))


@pytest.fixture
def second(pair):
    return pair[1]


@pytest.mark.parametrize("driver", ["plugin"], indirect=True)
async def test_a_call_left_open_by_a_kill_gets_a_result(driver, second, provider, monkeypatch):
    monkeypatch.setattr("turngate.drivers.oda.session.LOCK_WAIT", PATIENCE)
    provider.reply(Call("clock"))
    async with running(driver) as first:
        session = await open_session(first, tools=[Tool("clock")])
        await RecordingSink(session, "time?").next("tool_request")
        # The first process still holds the session's lock when the second is asked for it.
        opening = asyncio.create_task(open_session(second, tools=[Tool("clock")], resume=session.resume))
        await complete(await open_session(second), "meanwhile")
        os.kill(first.pid, signal.SIGKILL)
        again = await opening
        assert again.resumed
        sink = await complete(again, "and?")
    assert sink.all("tool_request") == []
    assert len(provider.requests[-1].results) == 1


@both_kinds
async def test_processes_start_together_and_sessions_outlive_them(pair, provider):
    first, second = pair
    session = await open_session(first)
    await complete(session, [{"type": "text", "text": "outlived"}, image_part(png(1))])
    await first.stop()
    again = await open_session(second, resume=session.resume)
    await complete(again, "next")
    assert again.resumed
    assert b"outlived" in provider.requests[-1].raw
    assert b"base64" in provider.requests[-1].raw


@both_kinds
async def test_after_a_kill_the_session_resumes_and_its_queue_does_not_run(driver, second, provider):
    reasons, gate, folder = [], Gate(), driver.settings.data_dir
    async with running(driver, reasons.append) as first:
        session = await open_session(first)
        await complete(session, "remembered")
        provider.reply(gate)
        sink = RecordingSink(session, "cut short")
        await gate.reached()
        session.steer("queued behind")
        if first.capabilities.interrupt:  # a stock runtime is sent no steer until it is idle
            await until(lambda: files_with(folder, "queued behind"))
        os.kill(first.pid, signal.SIGKILL)
        assert await sink.ending() == "lost"
        assert (reasons, first.alive) == (["the runtime was killed by signal 9"], False)
        assert await RecordingSink(session, "too late").ending() == "lost"

        again = await open_session(second, resume=session.resume)
        await complete(again, "next")
    assert len(provider.requests) == 3
    assert b"queued behind" not in provider.requests[-1].raw
    # A stock runtime's files end in mid-turn, so the session starts afresh and the gateway recaps it.
    assert again.resumed == second.capabilities.interrupt == (b"remembered" in provider.requests[-1].raw)
    assert bool(files_with(folder, "remembered")) == again.resumed
