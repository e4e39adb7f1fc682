"""Launching the real Oda, losing it, and running it stock. Each test has processes of its own."""

import asyncio
import os
import signal
import sys
import threading

import psutil
import pytest

from tests.drivers.end_to_end.media import files_with, image_part, png
from tests.drivers.end_to_end.oda import (
    KEY,
    OURS,
    RecordingSink,
    complete,
    oda_driver,
    oda_program,
    open_session,
    running,
)
from tests.support.provider import Call, Gate, NoUsage, Provider
from tests.support.waiting import PATIENCE, until
from turngate.protocol.errors import StartupError
from turngate.protocol.tools import Tool

DIES_AFTER_THE_HANDSHAKE = """
import json, os, signal, sys
for request in map(json.loads, sys.stdin):
    params = request["params"]
    if request["method"] == "session/prompt":
        event = {"type": "request/header", "data": {"header": {}}}
        print(json.dumps({"method": "session.event", "params": {**params, "event": event}}))
        for status in "running", "idle":
            print(json.dumps({"method": "session.status", "params": {**params, "status": status}}))
    if last := params.get("model") == "small":
        os.kill(os.getpid(), signal.SIGSTOP)
    print(json.dumps({"id": request["id"], "result": {}}), flush=True)
    if last:
        break
"""


@pytest.fixture
def provider():
    with Provider(key=KEY) as provider:
        yield provider
        assert provider.violations == []


@pytest.fixture
def stock(tmp_path, provider):
    return oda_driver(tmp_path, provider, command=[oda_program()])


@pytest.fixture(params=["plugin", "stock"])
def driver(request, tmp_path, provider):
    return request.getfixturevalue("stock") if request.param == "stock" else oda_driver(tmp_path, provider)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": {"model": None}}, "cannot serve demo/echo"),
        ({"builtins": True}, "runtimes.oda.builtins"),
        ({"reasoning_effort": "lots", "settings": {"model": "claude/opus"}}, "must be one of minimal, low"),
        ({"command": ["no-such-dsh"]}, "'no-such-dsh' was not found"),
    ],
)
def test_a_configuration_that_cannot_work_gets_one_line(tmp_path, provider, options, words):
    with pytest.raises(StartupError, match=words) as refusal:
        oda_driver(tmp_path, provider, **options).check()
    assert "\n" not in str(refusal.value)


def test_a_missing_extra_is_named(tmp_path, provider, monkeypatch):
    driver = oda_driver(tmp_path, provider)
    monkeypatch.setitem(sys.modules, "deepseek_harness_runtime", None)
    with pytest.raises(StartupError, match="`oda` extra"):
        driver.check()


async def test_a_program_that_is_not_oda_is_quoted(tmp_path, provider):
    driver = oda_driver(
        tmp_path, provider, command=[sys.executable, "-c", "raise SystemExit('wrong program')"]
    )
    with pytest.raises(StartupError, match=r"exited with status 1.*wrong program"):
        await driver.runtime(None).start(lambda reason: None)


async def test_settings_reach_oda_as_text_and_a_stop_saves_the_partial_answer(tmp_path, provider):
    odd = "é😀: {{x}} ${HOME} !!js 1+1 '\"#"
    served = {"base_url": provider.url, "api_key": KEY}
    providers = {
        "main": {**served, "models": ["small", odd]},
        "hasty": {**served, "max_attempts": 2, "stream_timeout": 0.5},
        "narrow": {**served, "context_window": 8000},
    }
    driver = oda_driver(tmp_path, provider, settings={"providers": providers}, reasoning_effort="ultra")
    async with running(driver) as runtime:
        await complete(await open_session(runtime, f"main/{odd}"), "hello")
        [request] = provider.requests
        assert (request.model, request.body["reasoning_effort"]) == (odd, "ultra")
        assert request.messages[0]["role"] == "system"

        for _ in range(2):
            provider.reply(Gate(), when="silence")
        timed_out = RecordingSink(await open_session(runtime, "hasty/m"), "silence")
        assert (await timed_out.ending(), timed_out.retryable) == ("error", True)
        assert len(timed_out.all("retry")) == 1

        session = await open_session(runtime, "narrow/m")
        provider.respond = lambda request: ["ok", NoUsage()]
        turns = [await complete(session, word * 2000) for word in ("alpha ", "gamma ", "delta ", "omega ")]
        assert "preflight" in {event["reason"] for turn in turns for event in turn.all("compaction")}

        provider.reply("half-an-answer", Gate())
        await RecordingSink(await open_session(runtime), "go").next("token")
    assert files_with(tmp_path, "half-an-answer")


async def test_after_a_kill_the_session_resumes_and_its_queue_does_not_run(driver, provider, tmp_path):
    reasons, gate = [], Gate()
    async with running(driver, reasons.append) as first, running(driver) as second:
        session = await open_session(first)
        await complete(session, "remembered")
        provider.reply(gate)
        sink = RecordingSink(session, "cut short")
        await gate.reached()
        session.steer("queued behind")
        if first.capabilities.interrupt:  # a stock runtime is sent no steer until it is idle
            await until(lambda: files_with(tmp_path, "queued behind"))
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
    assert bool(files_with(tmp_path, "remembered")) == again.resumed


async def test_a_call_left_open_by_a_kill_gets_a_result(tmp_path, provider, monkeypatch):
    monkeypatch.setattr("turngate.drivers.oda.session.LOCK_WAIT", PATIENCE)
    driver = oda_driver(tmp_path, provider)
    provider.reply(Call("clock"))
    async with running(driver) as first, running(driver) as second:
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


@pytest.fixture
def patient_start(monkeypatch):
    """A short `rpc_timeout` must not hurry the start."""
    for module in "turngate.rpc.peer", "turngate.drivers.oda.runtime":
        monkeypatch.setattr(f"{module}.MIN_HANDSHAKE_TIMEOUT", PATIENCE)


async def test_a_hung_process_is_lost(tmp_path, provider, patient_start):
    driver = oda_driver(tmp_path, provider, settings={"limits": {"rpc_timeout": 8}})
    provider.reply("partial", Gate())
    async with running(driver) as runtime:
        sink = RecordingSink(await open_session(runtime), "go")
        await sink.next("token")
        os.kill(runtime.pid, signal.SIGSTOP)
        assert await sink.ending() == "lost"
    assert not psutil.pid_exists(runtime.pid)


async def test_a_stock_process_that_hung_between_turns_is_lost_at_the_next(tmp_path, provider, patient_start):
    driver = oda_driver(tmp_path, provider, command=OURS, settings={"limits": {"rpc_timeout": 3}})
    async with running(driver) as runtime:
        session = await open_session(runtime)
        os.kill(runtime.pid, signal.SIGSTOP)
        assert await RecordingSink(session, "go").ending() == "lost"


async def test_a_process_that_dies_with_its_last_word_of_the_handshake_has_not_started(tmp_path, provider):
    driver = oda_driver(tmp_path, provider, command=[sys.executable, "-c", DIES_AFTER_THE_HANDSHAKE])
    runtime = driver.runtime(None)
    starting = asyncio.create_task(runtime.start(lambda reason: None))
    process = psutil.Process(await until(lambda: runtime.pid))
    await until(lambda: process.status() == psutil.STATUS_STOPPED)
    (reaper,) = (thread for thread in threading.enumerate() if thread.name == f"wait-{process.pid}")
    process.resume()
    reaper.join()  # holds up the loop, which then learns of the reply and of the exit at once
    with pytest.raises(StartupError, match="exited with status 0"):
        await starting


async def test_processes_start_together_and_sessions_outlive_them(driver, provider):
    runtimes = [driver.runtime(None) for _ in range(2)]
    try:
        await asyncio.gather(*(runtime.start(lambda reason: None) for runtime in runtimes))
        session = await open_session(runtimes[0])
        await complete(session, [{"type": "text", "text": "remembered"}, image_part(png(1))])
        await runtimes[0].stop()
        again = await open_session(runtimes[1], resume=session.resume)
        await complete(again, "next")
    finally:
        await asyncio.gather(*(runtime.stop() for runtime in runtimes))
    assert again.resumed
    assert b"remembered" in provider.requests[-1].raw
    assert b"base64" in provider.requests[-1].raw
