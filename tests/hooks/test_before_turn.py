"""`before_turn`, on a gateway in the test's own process."""

import asyncio
import threading

import pytest

from tests.support.waiting import until
from turngate import Refused, Settings, testing
from turngate.client import Client, TurngateError

SECRET = "postgres://shop:hunter2@db"


async def refusal(work):
    with pytest.raises(TurngateError) as caught:
        await work
    return caught.value


async def test_a_refusal_stores_nothing_and_what_is_set_reaches_the_model():
    seen = []

    async def before_turn(turn):
        seen.append(
            (turn.session_id, turn.owner, dict(turn.attributes), turn.agent, turn.is_steer, turn.context)
        )
        if "password" in turn.text:
            raise Refused("No passwords.")
        turn.input, turn.context = turn.text.replace("4242", "[card]"), "Order 7 has shipped."

    settings = Settings(agents={"shop": {}})
    async with testing.gateway(["Fine."], settings=settings, before_turn=before_turn) as gateway:
        session = await gateway.client.create_session(agent="shop", owner="ann", attributes={"tenant": "a"})
        before = await session.info()
        error = await refusal(session.ask([{"type": "text", "text": "my password"}], context="page"))
        assert (error.status, error.kind, error.detail, error.retryable) == (
            422,
            "refused",
            "No passwords.",
            False,
        )
        assert await session.info() == before
        assert seen == [(session.id, "ann", {"tenant": "a"}, "shop", False, "page")]

        await session.ask("Card 4242")
        assert [message["content"] for message in (await session.messages()).messages] == [
            "Card [card]",
            "Fine.",
        ]
        sent = str(gateway.model_requests)
        assert "Order 7 has shipped." in sent and "4242" not in sent


async def test_a_repeat_does_not_run_the_hook_again_even_while_it_runs():
    texts, release = [], asyncio.Event()

    async def before_turn(turn):
        texts.append(turn.text)
        await release.wait()
        turn.input = "changed"

    async with testing.gateway(["Once."], before_turn=before_turn) as gateway:
        session = await gateway.client.create_session()
        both = asyncio.gather(*(session.ask("hi", idempotency_key="k") for _ in range(2)))
        await until(lambda: texts)
        await session.update(title="The session is not locked meanwhile")
        release.set()
        turns = [*await both, await session.ask("hi", idempotency_key="k")]
        assert len({turn.turn_id for turn in turns}) == 1 and texts == ["hi"]


async def test_a_hook_that_fails_in_any_way_stops_the_turn_and_shows_nothing(caplog):
    async def before_turn(turn):
        match turn.text:
            case "raises":
                raise RuntimeError(SECRET)
            case "raises ours":
                raise TurngateError("unavailable", SECRET)
            case "exits":
                raise SystemExit(SECRET)
            case "is cancelled":
                raise asyncio.CancelledError
            case "returns":
                return False
            case "hangs":
                await asyncio.Event().wait()
            case "swallows its timeout":
                await asyncio.gather(asyncio.Event().wait(), return_exceptions=True)
            case "misspells":
                turn.contxt = "x"
            case "sets text":
                turn.text = "x"
            case "empties":
                turn.input = " "
            case "sets a list":
                turn.context = ["a document"]
            case "sets a surrogate":
                turn.context = "\ud800"
            case "sets too much":
                turn.context = "x" * 40_000_000
        return None

    ways = "raises,raises ours,exits,is cancelled,returns,hangs,swallows its timeout,misspells,sets text"
    ways += ",empties,sets a list,sets a surrogate"
    settings = Settings(limits={"hook_timeout": 0.1})
    async with testing.gateway(["Fine."], settings=settings, before_turn=before_turn) as gateway:
        session = await gateway.client.create_session()
        for way in ways.split(","):
            error = await refusal(session.ask(way))
            assert error.kind == "internal" and error.detail.startswith("the application could not check"), (
                way
            )
        assert (await refusal(session.ask("sets too much"))).kind == "too_large"
        assert (await session.messages()).messages == []
        assert (await session.ask("works")).text == "Fine."
    assert SECRET in caplog.text and "hook_timeout" in caplog.text and "not list" in caplog.text


async def test_plain_functions_that_block_delay_no_other_session():
    blocked, release = [], threading.Event()

    def before_turn(turn):
        if turn.text == "block":
            blocked.append(turn.session_id)
            release.wait()
            raise Refused

    async with testing.gateway(["Quick."], before_turn=before_turn) as gateway:
        *slow, quick = [await gateway.client.create_session(owner="ann") for _ in range(41)]
        waiting = asyncio.gather(*(refusal(session.ask("block")) for session in slow))
        try:
            await until(lambda: len(blocked) == 40)  # More than any default pool of threads holds.
            ann = Client(app=gateway.app, key=(await gateway.client.mint_token("ann")).token)
            assert (await ann.session(quick.id).ask("hi")).text == "Quick."
        finally:
            release.set()
        assert {error.detail for error in await waiting} == {"the application refused this message"}


@pytest.mark.parametrize(("sent", "set_to"), [(None, "retrieved"), ("retrieved", "retrieved"), (None, None)])
async def test_a_page_cannot_replace_the_context_that_the_hook_set(sent, set_to):
    def before_turn(turn):
        turn.context = set_to

    async with testing.gateway([testing.call("click"), "Done."], before_turn=before_turn) as gateway:
        made = await gateway.client.create_session(owner="ann", tools=[{"name": "click"}])
        session = Client(app=gateway.app, key=(await gateway.client.mint_token("ann")).token).session(made.id)
        turn = await session.start_turn("go", context=sent)

        async def pending():
            return (await session.info()).pending

        [request] = await until(pending)
        await session.answer(request.request_id, "clicked", context="from the page")
        await session.wait(turn.turn_id)
        last = str(gateway.model_requests[-1])
        assert ("retrieved" in last) == bool(set_to) and "from the page" not in last
