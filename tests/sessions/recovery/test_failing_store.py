"""A disk that takes no more bytes, played by the gateway's own limit on file sizes."""

import asyncio
import resource
import signal
from contextlib import contextmanager

import pytest

from tests.support.chat import Problem, said
from tests.support.provider import Bulk, Gate
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")


@contextmanager
def full_disk(gateway):
    pid = gateway.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        if gateway.process.poll() is None:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


async def readiness(gateway, status):
    async def reached():
        return (await gateway.request("GET", "/readyz")).status_code == status

    await until(reached)


async def test_a_short_failure_refuses_calls_holds_events_back_and_loses_nothing(gateway, chat, new_chat):
    other = await new_chat(gateway)
    tab = await chat.tab()
    turn_id, gate = await chat.hold()
    with full_disk(gateway):
        gate.open()
        await readiness(gateway, 503)
        for problem in (
            await other.refused("turn/start", input="hi"),
            await chat.refused("turn/steer", input="hi"),
            Problem(await gateway.request("PATCH", other.path, {"title": "lost"})),
            Problem(await gateway.request("POST", "/v1/sessions")),
            Problem(await gateway.request("DELETE", other.path)),
        ):
            assert (problem.status, problem.kind, problem.retryable) == (503, "unavailable", True)
        assert (await tab.refused("session/reset")).kind in ("unavailable", "turn_active")
        assert (await gateway.request("GET", "/healthz")).status_code == 200
        assert tab.text == "so far "

    await readiness(gateway, 200)
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    await tab.next("turn/completed")
    assert (tab.text, tab.events) == ("so far and the rest", await chat.events())
    assert ((await other.get())["title"], await other.events()) == (None, [])


async def test_what_was_refused_by_the_first_failed_write_is_safe_to_repeat(gateway, chat, provider):
    request = await chat.ask("click")
    answer = {"requestId": request["requestId"], "content": "clicked", "claimKey": "k"}
    with full_disk(gateway):
        assert (await chat.refused("tool/respond", **answer)).kind == "unavailable"
    await readiness(gateway, 200)
    assert await chat.call("tool/respond", **answer) == {}
    await chat.ended(request["turnId"])
    assert provider.requests[1].results == ["clicked"]

    with full_disk(gateway):
        assert (await chat.refused("turn/start", input="once", idempotencyKey="k")).kind == "unavailable"
    await readiness(gateway, 200)
    assert (await chat.say("once", idempotencyKey="k"))["stopReason"] == "completed"
    assert provider.requests[-1].texts("user") == ["use click", "once"]
    await chat.check_log()


async def test_a_large_input_that_the_disk_refused_is_safe_to_repeat(gateway, chat, provider):
    text = "wörds\n" * 700_000
    with full_disk(gateway):
        problem = await chat.refused("turn/start", input=text, idempotencyKey="k")
    assert (problem.kind, problem.retryable) == ("unavailable", True)
    await readiness(gateway, 200)
    assert (await chat.say(text, "ok", idempotencyKey="k"))["stopReason"] == "completed"
    await gateway.kill_runtimes()
    await chat.say("again", "ok")
    assert provider.requests[-1].texts("user") == [text, "again"]
    await chat.check_log()


async def test_a_failed_create_leaves_no_session(gateway):
    with full_disk(gateway):
        assert Problem(await gateway.request("POST", "/v1/sessions", {"owner": "x"})).kind == "unavailable"
    await readiness(gateway, 200)
    assert (await gateway.get("/v1/sessions?owner=x"))["sessions"] == []


async def test_past_the_buffer_turns_are_stopped_and_they_go_on_after_recovery(gateway, new_chat, provider):
    gate = Gate()
    provider.respond = lambda request: (
        "and the rest" if request.cut_answer else ["so far ", gate, Bulk(100, 64 * 1024), Gate()]
    )
    chats = [await new_chat(gateway) for _ in range(7)]  # 45 MB in all
    tabs = [await chat.tab() for chat in chats]
    for tab in tabs:
        await tab.call("turn/start", input="go")
        await tab.next("item/token")
    with full_disk(gateway):
        gate.open()
        await until(lambda: any(tab.close_code for tab in tabs))
        await until(lambda: any(request.abandoned for request in provider.requests))
        assert {tab.text for tab in tabs} == {"so far "}
        chat, tab = next((chat, tab) for chat, tab in zip(chats, tabs, strict=True) if tab.close_code)
        assert (tab.close_code, (await chat.tab()).close_code) == (1013, 1013)

    await readiness(gateway, 200)
    rejoined = await chat.tab(after=tab.seqs[-1])
    ending = await rejoined.next("turn/completed")
    assert ending["stopReason"] == "completed" and rejoined.text.endswith("and the rest")
    assert tab.events + rejoined.events == await chat.events()
    provider.reply("fine", when="again")  # The other sessions may still be resuming.
    assert (await chat.say("again"))["stopReason"] == "completed"
    await chat.check_log()


async def test_a_gateway_stopped_on_a_full_disk_exits_and_the_next_has_all_that_clients_saw(gateway, chat):
    tab = await chat.tab()
    turn_id, gate = await chat.hold()
    with full_disk(gateway):
        gate.open()
        await readiness(gateway, 503)
        assert gateway.stop() in (0, 120)  # Python's code when it cannot write out the log either
    await tab.closed()
    gateway.start()
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert (await chat.events())[: len(tab.events)] == tab.events
    await chat.check_log()


async def test_a_reset_refused_after_the_runtime_made_it_forgets_nothing(gateway, chat, new_chat, provider):
    other, tab = await new_chat(gateway), await chat.tab()
    await chat.say("remember me", "I will")
    await gateway.kill_runtimes(signal.SIGSTOP)
    resetting = asyncio.create_task(tab.refused("session/reset"))
    await other.get()  # by now the gateway has passed the reset on
    with full_disk(gateway):
        await gateway.request("PATCH", other.path, {"title": "the write that fails"})
        await gateway.kill_runtimes(signal.SIGCONT)
        assert (await resetting).kind == "unavailable"
    await readiness(gateway, 200)
    await chat.say("do you?", "yes")
    assert said(provider.requests[-1].messages) == said(await chat.messages())[:-1]
