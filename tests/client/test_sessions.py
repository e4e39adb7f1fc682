"""Sessions, turns, events, tokens and usage, through a real gateway."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from fastapi.encoders import jsonable_encoder

from tests.drivers.end_to_end.oda import oda_program
from tests.support.gateway import KEY, provider_config
from tests.support.ports import free_port
from tests.support.provider import Bulk, Cut, Gate, HttpError, Usage
from tests.support.waiting import until
from turngate.client import Client, TurnError, TurngateError


async def refused(call):
    with pytest.raises(TurngateError) as caught:
        await call
    return caught.value


def test_importing_the_client_loads_none_of_the_server():
    code = "import sys, turngate.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "turngate.client" in loaded
    assert not {"fastapi", "uvicorn", "aiohttp", "pydantic", "turngate.sessions"} & set(loaded)


async def test_a_file_is_uploaded_sent_and_downloaded(client, tmp_path):
    session, path = await client.create_session(), tmp_path / "größe & more.csv"
    path.write_bytes(data := "Größe,3\r\n".encode("utf-16"))
    file = await session.upload(path)
    assert (file.filename, file.media_type, file.size) == (path.name, "text/plain", len(data))
    assert "Größe,3" in (await session.ask([file.part])).text
    assert await session.download(file.file_id) == data
    assert "'a.bin' is not text" in (await refused(session.upload(bytes(9), filename="a.bin"))).detail


async def test_a_session_from_creation_to_deletion(client, user):
    session = await client.create_session(owner=user, title="first", metadata={"page": "a&b"})
    await session.update(title="second")
    assert (await session.set_tools([{"name": "clock"}])).advertised == ["host__clock"]
    turn = await session.ask("one two")
    assert (turn.status, turn.stop_reason, turn.text) == ("ended", "completed", "one two")

    info = await session.info()
    assert (info.title, info.owner, info.status, info.tools[0]["name"]) == ("second", user, "idle", "clock")
    assert info.created_at <= info.updated_at <= datetime.now(UTC)
    assert [found.id async for found in client.sessions(metadata={"page": "a&b"})] == [session.id]

    fork = await session.fork()
    await session.reset()
    assert [message["role"] for message in (await fork.messages()).messages] == ["user", "assistant"]
    assert (await session.messages()).messages == []
    await session.delete()
    assert (await refused(session.info())).kind == "not_found"


async def test_listing_and_messages_go_through_pages(client, user):
    sessions = [await client.create_session(owner=user) for _ in range(5)]
    listed = [info.id async for info in client.sessions(owner=user, page_size=2)]
    assert sorted(listed) == sorted(session.id for session in sessions)

    await sessions[0].ask("hello")
    newest = await sessions[0].messages(limit=1)
    older = await sessions[0].messages(limit=1, before=newest.next_cursor)
    assert [page.messages[0]["role"] for page in (older, newest)] == ["user", "assistant"]


async def test_awkward_text_comes_back_whole(client):
    session = await client.create_session()
    events = [event async for event in session.stream("a\u2028b\u2029c\x85d é \ud83d")]
    assert "".join(event.text for event in events) == "a\u2028b\u2029c\x85d é \ufffd"
    assert (events[0].method, events[-1].method) == ("turn/accepted", "turn/completed")


async def test_a_turn_is_steered_queued_behind_and_interrupted(client, provider, user):
    session, gate = await client.create_session(model="main/scripted"), Gate()
    provider.reply("partial", gate, "never", when=user)
    running = await session.start_turn(user)
    await gate.reached()
    await session.steer("and be brief")
    busy = await refused(session.ask("too soon"))
    assert (busy.kind, busy.status, busy.retryable) == ("turn_active", 409, True)

    queued = await session.start_turn("next", if_busy="queue")
    await session.interrupt(running.turn_id)
    assert (await session.wait(running.turn_id)).stop_reason == "interrupted"
    assert (await session.wait(queued.turn_id)).stop_reason == "completed"
    assert "and be brief" in "".join(provider.requests[-1].texts("user"))


async def read_text(events):
    return "".join([event.text async for event in events])


async def test_a_failed_turn_raises_an_error_that_holds_it(client, provider, user):
    session = await client.create_session()
    await session.set_model("main/scripted")
    for run in (session.ask, lambda text: read_text(session.stream(text))):
        provider.reply(HttpError(400, "no thanks"), when=user)
        with pytest.raises(TurnError, match="no thanks") as caught:
            await run(user)
        turn = caught.value.turn
        assert (turn.stop_reason, caught.value.retryable) == ("error", False)
        assert "no thanks" in turn.error
        assert await session.wait(turn.turn_id) == turn


async def test_a_rewind_raises_from_a_stream_unless_the_caller_handles_it(start_gateway, provider, user):
    """Oda is the runtime that retries a model call after its text has begun."""
    oda_program()
    gateway = start_gateway(provider_config(provider) | {"runtimes": {"oda": {"kind": "oda"}}})

    async def read_through_a_retry(**options):
        gate, kept = Gate(), []
        provider.reply("void", gate, Cut(), when=user)
        provider.reply("the answer", when=user)
        async for event in session.stream(user, **options):
            kept.append(event)
            if event.text:
                gate.open()
            if event.method == "turn/rewound":
                kept = [each for each in kept if each.seq <= event.params["afterSeq"]]
        return "".join(event.text for event in kept)

    async with Client(gateway.url, gateway.key) as client:
        session = await client.create_session()
        with pytest.raises(TurnError, match="retried") as caught:
            await read_through_a_retry()
        assert (await session.wait(caught.value.turn.turn_id)).text == "the answer"
        assert await read_through_a_retry(allow_rewind=True) == "the answer"


async def test_a_steer_whose_reply_was_lost_counts_once(flaky, relay, provider, user):
    session, gate = await flaky.create_session(model="main/scripted"), Gate()
    provider.reply("partial", gate, when=user)
    turn = await session.start_turn(user)
    await gate.reached()
    relay.lose_reply_to = [b"/steer HTTP"]
    await session.steer("and be brief")
    gate.open()
    await session.wait(turn.turn_id)
    assert relay.lose_reply_to == []
    assert provider.requests[-1].texts("user") == [user, "and be brief"]


async def test_a_delete_whose_reply_was_lost_succeeds(flaky, relay):
    session = await flaky.create_session()
    relay.lose_reply_to = [b"DELETE /v1"]
    await session.delete()
    assert relay.lose_reply_to == []
    assert (await refused(session.delete())).kind == "not_found"


async def test_events_arrive_once_and_in_order_through_dropped_connections(flaky, relay, provider, user):
    bulks, gates = [Bulk(100) for _ in range(4)], [Gate() for _ in range(4)]
    provider.reply(*(piece for pair in zip(bulks, gates, strict=True) for piece in pair), when=user)
    session = await flaky.create_session(model="main/scripted")
    events, text = [], ""
    async for event in session.stream(user):
        events.append(event)
        text += event.text
        while gates and len(text) > (4 - len(gates)) * len(bulks[0].text):
            relay.cut()
            gates.pop(0).open()
    assert text == "".join(bulk.text for bulk in bulks)
    assert [event.seq for event in events] == list(range(events[0].seq, events[-1].seq + 1))
    assert relay.connections >= 3


async def test_a_lost_reply_makes_no_second_session_or_turn(flaky, relay, user):
    relay.lose_reply_to = [b"POST /v1/sessions HTTP", b"/turns HTTP"]
    session = await flaky.create_session(owner=user)
    assert (await session.ask("once")).text == "once"
    assert relay.lose_reply_to == []
    assert [info.id async for info in flaky.sessions(owner=user)] == [session.id]
    assert len((await session.messages()).messages) == 2


async def test_a_call_that_is_unsafe_to_repeat_is_not(flaky, relay):
    session = await flaky.create_session()
    relay.lose_reply_to = [b"/reset HTTP"]
    assert (await refused(session.reset())).kind == "unavailable"


async def test_iteration_ends_with_the_session(client):
    session = await client.create_session()
    await session.ask("hello")
    methods = []
    async for event in session.events(after=0):
        methods.append(event.method)
        if event.method == "turn/completed":
            await session.delete()
    assert methods[-1] == "session/deleted"


async def test_a_token_reaches_its_own_sessions_until_it_is_revoked(client, gateway, user):
    mine, other = await client.create_session(owner=user), await client.create_session()
    token = await client.mint_token(user, expires_in=600)
    assert token.expires_at > datetime.now(UTC)
    assert token.token not in repr(token)
    async with Client(f"{gateway.url}/", f"{token.token}\n") as browser:
        assert (await browser.session(mine.id).ask("hi")).text == "hi"
        assert (await refused(anext(browser.session(other.id).events()))).kind == "not_found"
        await client.revoke_tokens(user)
        assert (await refused(browser.session(mine.id).info())).kind == "unauthenticated"
        assert (await refused(anext(browser.session(mine.id).events()))).kind == "unauthenticated"


async def test_a_fastapi_route_can_return_a_token_as_it_is(client, user):
    token = await client.mint_token(user)
    assert jsonable_encoder(token)["token"] == token.token


async def test_usage_is_listed_by_owner(client, provider, user):
    provider.reply("ok", Usage(prompt=30, completion=4), when=user)
    session = await client.create_session(owner=user, model="main/scripted")
    turn = await session.ask(user)
    (record,) = [record async for record in client.usage(owner=user)]
    assert (record.session_id, record.turn_id, record.total_tokens) == (session.id, turn.turn_id, 34)
    assert turn.usage.prompt_tokens == 30
    assert "main/scripted" in (await client.runtimes())["runtimes"][0]["models"]


async def test_bad_input_is_refused_with_its_cause(client):
    session = await client.create_session()
    assert (await refused(client.create_session(model="nobody/m"))).kind == "unknown_model"
    assert (await refused(session.ask("x" * 2**24))).kind == "too_large"
    assert (await refused(anext(session.events(after=10**6)))).kind == "bad_cursor"
    assert (await refused(client.session("../runtimes").info())).kind == "not_found"
    with pytest.raises(ValueError, match="http://"):
        Client("localhost:8787")


async def test_an_address_that_never_answered_fails_without_retries():
    async with Client(f"http://127.0.0.1:{free_port()}", patience=3600) as client:
        for call in (client.create_session(), anext(client.session("s").events())):
            assert "no answer from 127.0.0.1" in (await refused(call)).detail


async def test_an_outage_is_ridden_out_for_as_long_as_patience_lasts(flaky, relay):
    async with Client(relay.url, KEY, patience=0.3) as impatient:
        session = await impatient.create_session()
        await flaky.runtimes()
        relay.refusing = True
        relay.cut()
        assert (await refused(session.info())).kind == "unavailable"
    before = relay.connections
    waiting = asyncio.create_task(flaky.session(session.id).info())
    await until(lambda: relay.connections > before + 1)
    relay.refusing = False
    assert (await waiting).id == session.id


async def test_presets_and_attributes(start_gateway):
    gateway = start_gateway({"agents": {"default": {"prompt_template": "For {{attributes.tenant}}."}}})
    async with Client(gateway.url, gateway.key) as client:
        session = await client.create_session(agent=None, system_prompt="Mine.", attributes={"tenant": "a"})
        assert (await session.update(title="Kept")).agent is None
        info = await session.update(agent="default", system_prompt=None, attributes={"tenant": "b"})
        assert (info.system_prompt, info.attributes) == ("For b.", {"tenant": "b"})
        assert [found.id async for found in client.sessions(agent="default")] == [session.id]
        token = await client.mint_token("ann", attributes={"tenant": "c"})
        async with Client(gateway.url, token.token) as ann:
            await (await ann.create_session()).ask("Hello")
        assert [entry.attributes async for entry in client.usage()] == [{"tenant": "c"}]


async def test_tools_can_be_replaced(client):
    session = await client.create_session(tools=[{"name": "a"}, {"name": "b"}])
    assert (await session.set_tools([{"name": "d"}])).advertised == ["host__d"]
