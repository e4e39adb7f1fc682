"""Every event, once and in order: in pages, over SSE and over the WebSocket."""

import asyncio
import json
import random

import pytest

from tests.support.chat import Problem
from tests.support.provider import Bulk, Gate, Pause, Text
from tests.support.waiting import PATIENCE

LIMITS = {"heartbeat": 0.1}
SSE = {"Accept": "text/event-stream"}


async def through_ending(frames):
    found = []
    async for frame in frames:
        found.append(frame)
        if frame["method"] == "turn/completed":
            break
    return found


async def test_pages_of_events_join_up(chat):
    await chat.say("hi", Bulk(40))
    whole = await chat.get("/events")
    assert whole["seq"] == len(whole["events"]) > 40
    pages = [await chat.get("/events", after=after, limit=7) for after in range(0, whole["seq"], 7)]
    assert [frame for page in pages for frame in page["events"]] == whole["events"]
    assert {page["seq"] for page in pages} == {whole["seq"]}
    assert await chat.get("/events", after=whole["seq"]) == {"events": [], "seq": whole["seq"]}


async def test_a_socket_begins_with_the_session_and_without_after_replays_nothing(gateway, chat):
    await chat.say("earlier")
    session = await chat.get()
    async with gateway.connect(chat.id) as connection:
        first = json.loads(await connection.recv())
        assert (first["method"], first["params"]["session"]) == ("session/attached", session)
        await chat.start("later")
        assert json.loads(await connection.recv())["params"]["seq"] == session["seq"] + 1


async def test_a_socket_dropped_at_event_40_of_200_gets_the_rest(gateway, chat, provider):
    words = [f"w{number} " for number in range(200)]
    provider.reply(Text(*words[:100]), gate := Gate(), Text(*words[100:]))
    async with gateway.socket(chat.id) as first:
        await first.call("turn/start", input="go")
        await first.wait(lambda: len(first.events) >= 40)
        first.connection.transport.abort()
    second = await chat.tab(after=40)
    gate.open()
    await second.next("turn/completed")
    assert first.events[:40] + second.events == await chat.events()
    assert (await chat.messages())[1]["content"] == "".join(words)


async def test_joining_at_random_moments_of_a_fast_turn_loses_and_repeats_nothing(gateway, chat, provider):
    chance = random.Random(11)
    provider.reply(*[Bulk(20), Pause(0.002)] * 150)
    await chat.start("go")

    async def join(number):
        await asyncio.sleep(chance.uniform(0, 0.4))
        after = chance.randrange((await chat.get())["seq"])
        if number % 3 == 0:
            async with gateway.sse(f"{chat.path}/events?after={after}") as frames:
                return after, await through_ending(frames)
        async with gateway.socket(chat.id, after=after, batch=number % 2) as tab:
            await tab.next("turn/completed")
            return after, tab.events

    joined = await asyncio.gather(*map(join, range(15)))
    log = await chat.events()
    assert all(frames == log[after:] for after, frames in joined)


async def test_only_a_socket_that_asks_for_batches_gets_arrays(gateway, chat):
    await chat.say("hi", Bulk(100))
    log = await chat.events()
    async with (
        gateway.connect(chat.id, after=0) as plain,
        gateway.connect(chat.id, after=0, batch=1) as batched,
    ):
        await plain.recv(), await batched.recv()
        assert [json.loads(await plain.recv()) for _ in log] == log
        assert json.loads(await batched.recv()) == log


async def test_sse_replays_after_last_event_id_and_then_follows(gateway, chat):
    await chat.say("earlier")
    seq = (await chat.get())["seq"]
    async with gateway.sse(chat.path + "/events?after=1", headers={"Last-Event-ID": "3"}) as frames:
        replayed = await through_ending(frames)
        await chat.start("later")
        live = await through_ending(frames)
    log = await chat.events()
    assert (replayed, live) == (log[3:seq], log[seq:])


async def test_sse_has_seq_for_id_and_heartbeats_when_quiet(gateway, chat):
    await chat.say("hi")
    log, body = await chat.events(), b""
    async with (
        gateway.client() as client,
        client.stream("GET", chat.path + "/events", headers=SSE) as response,
    ):
        assert response.headers["content-type"].startswith("text/event-stream")
        assert response.headers["x-accel-buffering"] == "no"
        async for chunk in response.aiter_bytes():
            body += chunk
            if body.endswith(b": heartbeat\n\n" * 3) and b"turn/completed" in body:
                break
    events = [event.split(b"\n") for event in body.split(b"\n\n") if event.startswith(b"id")]
    assert [name for name, _ in events] == [b"id: %d" % frame["params"]["seq"] for frame in log]
    assert [json.loads(data.removeprefix(b"data: ")) for _, data in events] == log


async def test_a_quiet_socket_is_pinged(gateway, chat):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    upgrade = {"Host": "127.0.0.1", "Connection": "Upgrade", "Upgrade": "websocket", **gateway.headers()}
    upgrade |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
    lines = [f"GET {chat.path}/ws HTTP/1.1", *(f"{name}: {value}" for name, value in upgrade.items())]
    writer.write("\r\n".join([*lines, "", ""]).encode())
    async with asyncio.timeout(PATIENCE):
        assert b"session/attached" in await reader.readuntil(b"}\x89")  # 0x89 begins a ping
    writer.close()


@pytest.mark.parametrize("after", ["999", "-1", "1.5", "undefined", "9" * 5000], ids=lambda text: text[:9])
async def test_a_cursor_that_the_log_never_gave_is_refused_at_every_door(gateway, chat, after):
    await chat.say("hi")
    assert (await chat.tab(after=after)).close_code == 4409
    streamed = await gateway.request("GET", chat.path + "/events", headers=SSE | {"Last-Event-ID": after})
    for problem in (await chat.problem("/events", after=after), Problem(streamed)):
        assert (problem.status, problem.kind) == (409, "bad_cursor")


async def test_a_socket_to_an_unknown_session_is_closed_4404(gateway):
    for session_id in ("ses_" + "0" * 32, "nonsense"):
        async with gateway.socket(session_id) as socket:
            assert (socket.session, socket.close_code) == (None, 4404)
