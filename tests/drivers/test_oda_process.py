"""Launching the real Oda, and losing it. Each test has processes of its own."""

import asyncio
import os
import signal
import sys
import threading

import psutil
import pytest

from tests.drivers.end_to_end.media import files_with
from tests.drivers.end_to_end.oda import (
    KEY,
    OURS,
    RecordingSink,
    complete,
    oda_driver,
    open_session,
    running,
)
from tests.support.provider import Gate, NoUsage, Provider
from tests.support.waiting import PATIENCE, until
from turngate.protocol.errors import StartupError

pytestmark = pytest.mark.usefixtures("shared_oda_cache")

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


async def test_settings_reach_oda_as_text_and_a_stop_saves_the_partial_answer(
    tmp_path, provider, monkeypatch
):
    monkeypatch.delenv("NODE_COMPILE_CACHE")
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
        assert any((tmp_path / "runtimes/oda/home/.cache/node").glob("*/*"))  # ready for the next process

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


async def test_a_stock_process_that_hung_between_turns_is_lost_at_the_next(
    tmp_path, provider, patient_start, monkeypatch
):
    monkeypatch.setattr("turngate.rpc.process.STOP_GRACE", 0.1)  # A stopped process cannot exit by itself.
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
