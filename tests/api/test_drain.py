"""SIGTERM: turns finish or are handed over, clients are told, and no child is left."""

import asyncio
import signal

import psutil

from tests.api.chat import Problem
from tests.support.waiting import PATIENCE, until


async def terminate(gateway):
    async def draining():
        return (await gateway.request("GET", "/readyz")).status_code == 503

    gateway.process.terminate()
    await until(draining)


async def exit_code(gateway):
    return await asyncio.to_thread(gateway.process.wait, PATIENCE)


async def test_a_streaming_turn_finishes_while_new_work_is_refused(own_chat, new_chat):
    chat = await own_chat(drain_timeout=600)
    gateway, idle = chat.gateway, await new_chat(chat.gateway)
    pids = await gateway.runtime_pids()
    _, gate = await chat.hold()
    queued = await chat.queue("after the deploy")
    tab, idle_tab = await chat.tab(after=0), await idle.tab()
    async with gateway.sse(chat.path + "/events") as stream:
        await terminate(gateway)
        assert await idle_tab.closed() == 1012
        assert (await idle.tab()).close_code == 1012
        for problem in (
            await chat.refused("turn/start", input="more", ifBusy="queue"),
            Problem(await gateway.request("POST", "/v1/sessions")),
        ):
            assert (problem.status, problem.kind, problem.retryable) == (503, "unavailable", True)
        gate.open()
        assert await tab.closed() == 1012
        assert [frame async for frame in stream] == tab.events
    assert (tab.text, tab.events[-1]["params"]["stopReason"]) == ("so far and the rest", "completed")
    assert await exit_code(gateway) == 0
    assert not any(map(psutil.pid_exists, pids))

    gateway.start()
    assert (await chat.ended(queued))["stopReason"] == "completed"


async def test_a_turn_that_waits_on_a_client_does_not_delay_the_exit(own_chat):
    chat = await own_chat(drain_timeout=600)
    request = await chat.ask("click")
    tab = await chat.tab()
    chat.gateway.process.terminate()
    assert (await tab.closed(), await exit_code(chat.gateway), tab.events) == (1012, 0, [])
    chat.gateway.start()
    assert (await chat.get())["pending"] == [request]


async def test_at_the_deadline_the_turn_ends_whatever_its_clients_and_its_runtime_do(own_chat):
    chat = await own_chat(drain_timeout=0.3, rpc_timeout=600)
    gateway = chat.gateway
    await chat.hold()
    tab = await chat.tab()
    async with gateway.connect(chat.id) as deaf, gateway.connect(chat.id) as closing:
        deaf.transport.pause_reading()
        closing.transport.pause_reading()
        closing.protocol.send_close(1000)
        closing.send_data()
        pids = await gateway.kill_runtimes(signal.SIGSTOP)
        gateway.process.terminate()
        ending = await tab.next("turn/completed")
        assert (ending["stopReason"], ending["retryable"], await tab.closed()) == ("error", True, 1012)
        assert await exit_code(gateway) == 0
    assert not any(map(psutil.pid_exists, pids))


async def test_a_second_ctrl_c_cuts_the_drain_short(own_chat):
    chat = await own_chat(drain_timeout=600)
    await chat.hold()
    tab = await chat.tab()
    await terminate(chat.gateway)
    chat.gateway.process.send_signal(signal.SIGINT)
    assert (await tab.next("turn/completed"))["stopReason"] == "error"
    assert await exit_code(chat.gateway) == 0
