"""What reads and rounds cost, and what a quota counts, follows the conversation and not its past."""

import base64

import pytest

from tests.support.files import PNG
from tests.support.waiting import until
from turngate.access.caller import OPERATOR
from turngate.gateway import open_gateway
from turngate.protocol.conversation.messages import SystemMessage, UserMessage
from turngate.protocol.conversation.parts import Digest, ImagePart, TextPart
from turngate.protocol.jsonio import decode, encode
from turngate.runtime.agent.request_log import RequestLog
from turngate.runtime.providers.apis.signed_reasoning import origin
from turngate.runtime.providers.base import CompletionRequest, Endpoint
from turngate.runtime.providers.bodies import request_body
from turngate.runtime.providers.body_chunks import CHUNK_BYTES, body_chunks
from turngate.runtime.providers.provenance import chat_form, provenance
from turngate.sessions.machine import records
from turngate.sessions.machine.choices import NewSession
from turngate.settings import Settings


@pytest.fixture
async def gateway(tmp_path):
    async with open_gateway(Settings(data_dir=tmp_path)) as gateway:
        yield gateway


async def new_session(gateway, **asked):
    return await gateway.registry.open(await gateway.registry.create(OPERATOR, NewSession(**asked), None))


async def say(session, text):
    turn = await session.start_turn(OPERATOR, text)
    await session.ended(turn.turn_id)
    return turn.turn_id


async def test_a_long_answer_is_read_without_its_tokens_and_reads_the_same_from_them(gateway):
    session, text = await new_session(gateway), "word " * 2000
    turn_id = await say(session, text)
    await until(lambda: gateway.store.sessions.scan(session.id, records.REDUCED, limit=1))

    async def read():
        before = session.bytes_read
        replies = [await session.messages(None, 50), await session.turn(turn_id)]
        return decode(encode(replies)), session.bytes_read - before

    kept, few = await read()
    session.log.drop(records.REDUCED)
    rebuilt, many = await read()
    assert kept == rebuilt
    assert text.strip() in kept[1]["text"]
    assert few < 10 * len(text) < many / 5


async def test_a_sessions_size_is_what_is_stored(gateway):
    session = await new_session(gateway, tools=[{"name": "big", "description": "x" * 100_000}])

    async def check():
        await session.flush()
        stored = await gateway.store.sessions.scan(session.id, "", limit=10_000)
        frames = await gateway.store.sessions.read(session.id, 0, 10_000, 10**9)
        actual = sum(map(len, frames)) + sum(len(data) for key, data in stored if key != records.STATE)
        assert session.state.size == actual

    for number in range(29):
        await session.update(OPERATOR, {"title": str(number)})
    await check()
    turns = [await say(session, "x" * 1000) for _ in range(3)]
    await check()
    await session.truncate(turns[1])
    await check()
    await session.reset()
    await check()


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
async def test_an_image_is_hashed_once_however_many_rounds_send_it(api, monkeypatch):
    hashed, digest_of, reported = [], Digest.of, []
    monkeypatch.setattr(Digest, "of", lambda encoded: hashed.append(encoded) or digest_of(encoded))
    endpoint, log, messages = Endpoint("main", "model", api), RequestLog(()), [SystemMessage("Look.")]
    for number in range(5):
        data = base64.b64encode(PNG + bytes([number]) * CHUNK_BYTES).decode()
        messages.append(UserMessage([TextPart("see"), ImagePart.from_url(f"data:image/png;base64,{data}")]))
        request = CompletionRequest("session", messages)
        body = request_body(endpoint, request)
        assert (await provenance(endpoint, request)).body_bytes == len(encode(chat_form(endpoint, request)))
        origin(endpoint, request)
        list(log.report("main/model", body, messages, reported.append))
    assert len(hashed) == 5
    assert len(encode(reported)) < 10_000
    chunks = [chunk async for chunk in body_chunks(body)]
    assert b"".join(chunks) == encode(body)
    assert len(chunks) > 1 or api == "anthropic"  # It joins consecutive messages of the user.
