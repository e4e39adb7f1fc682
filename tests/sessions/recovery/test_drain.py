"""SIGTERM: turns finish or are handed over, clients are told, and no child is left."""

import asyncio
import signal
from functools import partial

import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.support.chat import ONE_TURN_AT_A_TIME, Problem
from tests.support.provider import Gate
from tests.support.waiting import PATIENCE, until
from turngate.server.uvicorn_internals import Server


async def terminate(gateway):
    async def draining():
        return (await gateway.request("GET", "/readyz")).status_code == 503

    gateway.process.terminate()
    await until(draining)


async def exit_code(gateway):
    return await asyncio.to_thread(gateway.process.wait, PATIENCE)


@pytest.fixture
def plain_chat(own_chat):
    """On a runtime that cannot resume a turn, so that a drain must wait for it."""
    return partial(own_chat, config={"runtimes": {"default": ONE_TURN_AT_A_TIME}})


async def test_a_streaming_turn_does_not_delay_the_exit_and_goes_on_however_often(own_chat, provider):
    chat = await own_chat(drain_timeout=600, resume_attempts=1)
    turn_id, _ = await chat.hold()
    provider.reply(silence := Gate())
    provider.reply("and the rest")
    for held in (None, silence):
        tab = await chat.tab()
        if held:
            await held.reached()
        chat.gateway.process.terminate()
        assert (await tab.closed(), await exit_code(chat.gateway)) == (1012, 0)
        chat.gateway.start()
    turn = await chat.ended(turn_id)
    assert (turn["stopReason"], turn["text"]) == ("completed", "so far and the rest")


async def test_an_ephemeral_sessions_answer_is_waited_for(own_chat, new_chat):
    chat = await new_chat((await own_chat(drain_timeout=600)).gateway, ephemeral=True)
    _, gate = await chat.hold()
    tab = await chat.tab()
    await terminate(chat.gateway)
    gate.open()
    assert (await tab.next("turn/completed"))["stopReason"] == "completed"
    assert await exit_code(chat.gateway) == 0


async def test_while_a_turn_finishes_reads_work_and_new_work_is_refused(plain_chat, new_chat):
    unloaded = await plain_chat(drain_timeout=600)
    gateway = unloaded.gateway
    await unloaded.say("hello")
    gateway.stop()
    gateway.start()
    chat, idle = await new_chat(gateway), await new_chat(gateway)
    pids = await gateway.runtime_pids()
    _, gate = await chat.hold()
    queued = await chat.queue("after the deploy")
    tab, idle_tab = await chat.tab(after=0), await idle.tab()
    async with gateway.sse(chat.path + "/events") as stream:
        await terminate(gateway)
        assert [len(await each.messages()) for each in (unloaded, idle, chat)] == [2, 0, 2]
        for problem in (
            await chat.refused("turn/start", input="more", ifBusy="queue"),
            Problem(await gateway.request("POST", "/v1/sessions")),
        ):
            assert (problem.status, problem.kind, problem.retryable) == (503, "unavailable", True)
        gate.open()
        assert (await tab.closed(), await idle_tab.closed()) == (1012, 1012)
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


async def test_at_the_deadline_the_turn_ends_whatever_its_clients_and_its_runtime_do(plain_chat):
    chat = await plain_chat(drain_timeout=0.3, rpc_timeout=600)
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


async def test_a_second_ctrl_c_cuts_the_drain_short(plain_chat):
    chat = await plain_chat(drain_timeout=600)
    await chat.hold()
    tab = await chat.tab()
    await terminate(chat.gateway)
    chat.gateway.process.send_signal(signal.SIGINT)
    assert (await tab.next("turn/completed"))["stopReason"] == "error"
    assert await exit_code(chat.gateway) == 0


async def test_an_upgrade_that_the_stop_overtakes_is_answered_once():
    """The window is one turn of the event loop, so the server runs in this process."""
    outcome = asyncio.get_running_loop().create_future()

    async def app(scope, receive, send):
        (connection,) = server.server_state.connections
        connection.shutdown()
        try:
            await send({"type": "websocket.accept"})
            outcome.set_result(await send({"type": "websocket.close", "code": 1012}))
        except Exception as error:
            outcome.set_result(error)

    server = Server(
        app,
        on_started=lambda: None,
        drain=lambda hurry: asyncio.sleep(0),
        header_timeout=PATIENCE,
        max_anonymous=1,
        port=0,
        lifespan="off",
        log_config=None,
    )
    serving = asyncio.create_task(server.serve())
    await until(lambda: server.started)
    with pytest.raises(InvalidStatus):
        await connect(f"ws://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}", proxy=None)
    server.should_exit = True
    await serving
    assert isinstance(await outcome, OSError)
