"""A log that went back in time, by a restore or a power cut, as clients see it."""

import asyncio

from tests.support.chat import Problem, said
from tests.support.power_cut import cut_power, save_disk
from tests.support.provider import Gate
from tests.support.waiting import until
from turngate.client import Client
from turngate.protocol.conversation.transcript import MAY_HAVE_RUN


def turngate(gateway, *arguments):
    done = gateway.run(*arguments)
    assert done.returncode == 0, done.stderr


async def whole_log(chat):
    """The events by pages, after checking that a socket replays the same."""
    events = []
    while page := (await chat.get("/events", after=events[-1]["params"]["seq"] if events else 0))["events"]:
        events += page
    tab = await chat.tab(after=0)
    while len(tab.events) < len(events):
        await tab.next("turn/completed")
    assert tab.events == events
    return events


async def test_a_restore_ends_open_turns_and_voids_tokens_and_lost_cursors(own_chat, provider, tmp_path):
    chat = await own_chat()
    gateway = chat.gateway
    await gateway.create()
    token, listing = await gateway.token("ann"), await gateway.get("/v1/sessions?limit=1")
    request = await chat.ask("click")
    await chat.queue("queued")
    turngate(gateway, "backup", tmp_path / "backup")
    saved = await chat.events()
    await chat.call("tool/respond", requestId=request["requestId"], content="clicked")
    await chat.say("lost", ifBusy="queue")
    stale, message = (await chat.get())["seq"], (await chat.messages())[-1]["id"]
    gateway.stop()
    turngate(gateway, "restore", tmp_path / "backup")
    asked = len(provider.requests)
    gateway.start()

    assert (await chat.get())["pending"] == []
    await chat.say("anew", "word " * 50)
    assert [request.prompt for request in provider.requests[asked:]] == ["anew"]
    assert MAY_HAVE_RUN in provider.requests[-1].messages[-2]["content"]
    events = await whole_log(chat)
    kept, (marker, *rest) = events[: len(saved)], events[len(saved) :]
    assert (kept, marker["method"], marker["params"]["cause"]) == (saved, "session/rolledBack", "restore")
    endings = [event["params"]["stopReason"] for event in rest if event["method"] == "turn/completed"]
    assert endings == ["error", "error", "completed"]
    assert (await chat.problem("/events", after=stale)).kind == "bad_cursor"
    assert (await chat.problem("/messages", before=message)).kind == "bad_cursor"
    assert (
        Problem(await gateway.request("GET", f"/v1/sessions?cursor={listing['nextCursor']}")).kind
        == "bad_cursor"
    )
    assert (await gateway.request("GET", "/v1/sessions", token=token)).status_code == 401
    cursor = (await gateway.get("/v1/sessions?limit=1"))["nextCursor"]
    assert len((await gateway.get(f"/v1/sessions?cursor={cursor}"))["sessions"]) == 1


async def test_the_numbers_of_deltas_that_a_power_cut_lost_are_not_used_again(own_chat, tmp_path):
    chat = await own_chat()
    gateway, tab = chat.gateway, await chat.tab()
    turn_id, gate = await chat.hold()
    on_disk = save_disk(gateway, tmp_path)
    gate.open()
    await tab.next("turn/completed")
    chat.provider.reply("and no further")
    cut_power(gateway, on_disk)

    assert (await chat.ended(turn_id))["text"] == "so far and no further"
    await chat.say("again", "word " * 50)
    messages = await chat.messages()
    assert [text.split()[0] for _, text in said(messages)] == ["go", "so", "again", "word"]
    assert (await chat.get("/messages", before=messages[-1]["id"]))["messages"] == messages[:-1]
    assert said(await (await chat.fork()).messages()) == said(messages)
    (marker,) = [
        event["params"] for event in await whole_log(chat) if event["method"] == "session/rolledBack"
    ]
    assert marker["cause"] == "power_cut"
    for lost in (marker["afterSeq"] + 1, tab.seqs[-1], marker["seq"] - 1):
        assert (await chat.problem("/events", after=lost)).kind == "bad_cursor"
    gateway.stop()
    gateway.start()
    assert (await chat.get("/events", after=marker["afterSeq"]))["events"][0]["params"] == marker
    assert (await chat.problem("/events", after=tab.seqs[-1])).kind == "bad_cursor"


async def test_the_python_client_gets_the_ending_of_a_turn_across_a_power_cut(own_chat, provider, tmp_path):
    chat = await own_chat()
    gateway, tab = chat.gateway, await chat.tab()
    provider.reply("kept", gate := Gate(), " and lost", Gate())
    provider.reply(" and more")
    turn_id = await chat.start("go")
    await until(lambda: tab.text == "kept")
    on_disk = save_disk(gateway, tmp_path)
    gate.open()
    await until(lambda: tab.text == "kept and lost")

    async def both_are_connected():
        return 'turngate_sockets{transport="websocket"} 2' in (await gateway.request("GET", "/metrics")).text

    async with Client(gateway.url, gateway.key) as client:
        waiting = asyncio.create_task(client.session(chat.id).wait(turn_id))
        await until(both_are_connected)
        await asyncio.to_thread(cut_power, gateway, on_disk)
        turn = await waiting
    assert (turn.stop_reason, turn.text) == ("completed", "kept and more")
