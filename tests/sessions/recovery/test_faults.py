"""Turns through a dead or hung runtime, a killed gateway and a deploy."""

import signal

import psutil
import pytest

from tests.support.chat import said
from tests.support.processes import is_running
from tests.support.provider import Call, Gate
from tests.support.waiting import until

LIMITS = {"rpc_timeout": 5, "claim_grace": 600, "drain_timeout": 0}


def gone(pids):
    return not any(map(is_running, pids))


async def dead_runtime(gateway):
    pids = await gateway.kill_runtimes()
    await until(lambda: gone(pids))


async def hung_runtime(gateway):
    await gateway.kill_runtimes(signal.SIGSTOP)


async def killed_gateway(gateway):
    pids = await gateway.runtime_pids()
    gateway.kill()
    await until(lambda: gone(pids))
    gateway.start()


async def deploy(gateway):
    assert gateway.stop() == 0
    gateway.start()


@pytest.fixture(params=[dead_runtime, hung_runtime, killed_gateway, deploy])
def fault(request):
    return request.param


async def test_a_waiting_turn_goes_on_with_the_same_requests_claims_steers_and_queue(
    gateway, chat, provider, fault
):
    await chat.say("earlier", "before")
    provider.reply("Working.", Call("click", {"n": 1}), Call("click", {"n": 2}), Call("pay"), Call("look"))
    tab = await chat.tab()
    turn_id = await chat.start("go")
    answered = (await gateway.pending(chat.id))[0]
    await chat.call("tool/respond", requestId=answered["requestId"], content="one", claimKey="first")
    claimed = (await gateway.pending(chat.id))[0]
    await tab.call("tool/claim", requestId=claimed["requestId"], claimKey="second")
    await chat.call("turn/steer", input="steered")
    queued = [await chat.queue(text) for text in ("q1", "q2")]
    pending = (await chat.get())["pending"]

    await fault(gateway)
    tab = await chat.tab()
    assert tab.session["pending"] == pending
    assert (
        await tab.refused("tool/claim", requestId=claimed["requestId"], claimKey="rival")
    ).kind == "claimed"
    assert (
        await tab.call("tool/respond", requestId=answered["requestId"], content="x", claimKey="first") == {}
    )
    await tab.call("tool/respond", requestId=claimed["requestId"], content="two", claimKey="second")
    for result in (None, "three"):
        request = (await gateway.pending(chat.id))[0]
        if result:
            await tab.call("tool/respond", requestId=request["requestId"], content=result)
        else:
            await tab.call("permission/respond", requestId=request["requestId"], decision="deny")
    await chat.ended(queued[-1])

    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert [request.prompt for request in provider.requests] == ["earlier", "go", "steered", "q1", "q2"]
    last = provider.requests[-1]
    assert [text for text in last.texts("tool") if "denied" not in text] == ["one", "two", "three"]
    assert said(last.messages) == said(await chat.messages())[:-1]
    assert len(await chat.events("item/tool_request")) == 3
    assert [event["fidelity"] for event in await chat.events("session/restored")] == ["exact"]
    await chat.check_log()


async def test_a_turn_cut_while_streaming_goes_on_before_its_steers_and_queue(gateway, chat, provider, fault):
    turn_id, _ = await chat.hold("go")
    provider.reply("so", " far and", " the rest")
    provider.reply("As you say.")
    await chat.call("turn/steer", input="steered")
    queued = [await chat.queue(text) for text in ("q1", "q2")]
    seen = await chat.events()

    await fault(gateway)
    await until(lambda: len(provider.requests) == 5)  # with no client asking for the session
    await chat.ended(queued[-1])
    turn = await chat.ended(turn_id)
    assert (turn["stopReason"], turn["text"]) == ("completed", "so far and the rest\n\nAs you say.")
    assert provider.requests[1].cut_answer == "so far "
    told = [("user", "go"), ("assistant", "so far and the rest"), ("user", "steered")]
    assert said(provider.requests[2].messages) == told
    assert said(provider.requests[-1].messages) == said(await chat.messages())[:-1]
    assert (await chat.events())[: len(seen)] == seen
    assert [event["turnId"] for event in await chat.events("turn/resumed")] == [turn_id]
    await chat.check_log()


async def test_an_answer_that_the_runtime_never_read_reaches_the_model(gateway, chat, provider):
    request = await chat.ask("click")
    pids = await gateway.kill_runtimes(signal.SIGSTOP)
    await chat.call("tool/respond", requestId=request["requestId"], content="stored")
    gateway.kill()
    await until(lambda: gone(pids))
    gateway.start()
    await until(lambda: len(provider.requests) == 2)
    assert provider.requests[1].results == ["stored"]
    assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"


async def test_an_answer_outlasts_a_runtime_that_dies_before_the_model_replies(gateway, chat, provider):
    request = await chat.ask("click")
    provider.reply(gate := Gate())
    await chat.call("tool/respond", requestId=request["requestId"], content="stored")
    await gate.reached()
    await dead_runtime(gateway)
    await chat.ended(request["turnId"])
    await chat.say("again")
    assert provider.requests[-1].texts("tool") == ["stored"]
    assert len(await chat.events("item/tool_request")) == 1


async def test_an_interrupt_ends_a_turn_on_a_hung_runtime_which_is_replaced(gateway, chat):
    turn_id, _ = await chat.hold()
    pids = await gateway.kill_runtimes(signal.SIGSTOP)
    await chat.call("turn/interrupt")
    assert (await chat.get(f"/turns/{turn_id}"))["stopReason"] == "interrupted"
    assert (await chat.say("next"))["stopReason"] == "completed"
    await until(lambda: not any(map(psutil.pid_exists, pids)))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=lambda number: number.name)
async def test_a_runtime_lost_between_turns_costs_no_turn(gateway, chat, provider, number):
    await chat.say("one")
    await gateway.kill_runtimes(number)
    assert (await chat.say("two"))["stopReason"] == "completed"
    assert provider.requests[-1].texts("user") == ["one", "two"]


async def test_a_claims_grace_starts_again_after_a_restart_and_then_runs_out(own_chat, provider):
    chat = await own_chat(claim_grace=600)
    request = await chat.ask("click")
    async with chat.gateway.socket(chat.id) as tab:
        await tab.call("tool/claim", requestId=request["requestId"], claimKey="k")
    await chat.get()
    chat.gateway.config["limits"]["claim_grace"] = 0.1
    await killed_gateway(chat.gateway)
    await until(lambda: len(provider.requests) == 2)
    assert "may have run" in provider.requests[1].results[0]
    assert await chat.outcomes() == ["unknown"]
