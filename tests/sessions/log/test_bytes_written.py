"""What a commit writes does not grow with the payloads that are open."""

from tests.support.chat import LOOK, configuration
from tests.support.provider import Call
from tests.support.waiting import until
from turngate.access.caller import OPERATOR
from turngate.gateway import open_gateway
from turngate.protocol.jsonio import decode, encode
from turngate.sessions.machine import records
from turngate.sessions.machine.choices import NewSession
from turngate.settings import Settings

PAYLOAD = "x" * 20_000


async def test_ten_times_the_parallel_calls_write_ten_times_the_bytes(tmp_path, provider, monkeypatch):
    async with open_gateway(Settings(data_dir=tmp_path, **configuration(provider))) as gateway:
        commit, sizes = gateway.store.sessions.commit, []

        async def counting_commit(batches):
            sizes.extend(len(data) for batch in batches for data in (*batch.frames, *batch.records.values()))
            return await commit(batches)

        async def bytes_written(count):
            registry = gateway.registry
            session = await registry.open(await registry.create(OPERATOR, NewSession(tools=[LOOK]), None))
            sizes.clear()
            provider.reply(*(Call("look", {"text": PAYLOAD}) for _ in range(count)))
            turn = await session.start_turn(OPERATOR, "go")
            await until(lambda: len(session.open_calls()) == count)
            for _ in range(count // 10):
                await session.steer(OPERATOR, PAYLOAD)
            for call in session.open_calls():
                await session.claim(OPERATOR, call.request_id, "key")
                await session.respond(OPERATOR, call.request_id, PAYLOAD, key="key")
            await session.ended(turn.turn_id)
            assert not await gateway.store.sessions.scan(session.id, "open/", limit=1)
            return sum(sizes)

        monkeypatch.setattr(gateway.store.sessions, "commit", counting_commit)
        few, many = await bytes_written(10), await bytes_written(100)
    assert 9 * few < many < 11 * few, (few, many)


async def test_model_requests_are_stored_in_step_with_the_conversation(tmp_path, provider, monkeypatch):
    async with open_gateway(Settings(data_dir=tmp_path, **configuration(provider))) as gateway:
        commit, sizes, states = gateway.store.sessions.commit, [], []

        async def counting_commit(batches):
            for batch in batches:
                sizes.extend(map(len, batch.frames))
                for key, data in batch.records.items():
                    (states if key == records.STATE else sizes).append(len(data))
            return await commit(batches)

        monkeypatch.setattr(gateway.store.sessions, "commit", counting_commit)
        asked = NewSession(tools=[LOOK], system_prompt=PAYLOAD)
        session = await gateway.registry.open(await gateway.registry.create(OPERATOR, asked, None))
        written = []
        for number in range(40):
            sizes.clear()
            states.clear()
            turn = await session.start_turn(OPERATOR, f"{number} {PAYLOAD[:2000]}", context=f"page {number}")
            await session.ended(turn.turn_id)
            written.append(sum(sizes) + max(states))  # Each commit has a state, and their number varies.
            if number % 2:
                session.runtime.unload()  # The next process must not report it all again.
        (request,) = (await session.model_requests(turn.turn_id, None)).requests
        assert decode(encode(request.body)) == provider.requests[-1].body
        await gateway.registry.delete(session)
        assert await gateway.store.sessions.scan(session.id, "", limit=1) == []
    assert sum(written[-10:]) < 1.2 * sum(written[2:12]), written
    # Writing the prompt again would pass this alone.
    assert sum(written[2:12]) < 10 * len(PAYLOAD), written
