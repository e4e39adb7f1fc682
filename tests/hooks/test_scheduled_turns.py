"""A scheduled turn passes `before_turn` when it is due."""

import asyncio
from datetime import UTC, datetime, timedelta

from tests.support.files import data_url
from tests.support.waiting import until
from turngate import Refused, testing

PAST = datetime(2020, 1, 1, tzinfo=UTC)


async def test_the_hook_rewrites_or_refuses_it_and_the_log_has_only_what_passed():
    origins = []

    async def before_turn(turn):
        origins.append(turn.origin)
        if "password" in turn.text:
            raise Refused("No passwords.")
        turn.input[0]["text"] = turn.text.replace("4242", "[card]")

    async with testing.gateway(["Fine."], before_turn=before_turn) as gateway:
        session = await gateway.client.create_session()
        await session.start_turn("far off", run_at=datetime.now(UTC) + timedelta(days=1))
        refused = await session.start_turn("my password", run_at=PAST)
        file = {"type": "file", "file": {"filename": "a.txt", "file_data": data_url(b"Order 7")}}
        passed = await session.start_turn(
            [{"type": "text", "text": "Card 4242"}, file], run_at=PAST, origin="app"
        )

        assert (await session.wait(passed.turn_id)).text == "Fine."
        ended = await session.turn(refused.turn_id)
        assert (ended.stop_reason, ended.error, ended.retryable) == ("error", "No passwords.", False)
        stored, sent = str((await session.messages()).messages), str(gateway.model_requests)
        assert ("Card [card]" in stored, "password" in stored, "4242" in stored + sent) == (
            True,
            False,
            False,
        )
        assert ("Order 7" in sent, origins) == (True, [None, "app"])


async def test_a_turn_that_is_cancelled_while_the_hook_runs_never_starts():
    entered, release = [], asyncio.Event()

    async def before_turn(turn):
        entered.append(turn.text)
        await release.wait()

    async with testing.gateway(["Fine."], before_turn=before_turn) as gateway:
        session = await gateway.client.create_session()
        turn = await session.start_turn("cancelled", run_at=PAST)
        await until(lambda: entered)
        await session.interrupt(turn.turn_id)
        release.set()
        await session.ask("next")

        assert (await session.turn(turn.turn_id)).stop_reason == "interrupted"
        assert [message["content"] for message in (await session.messages()).messages] == ["next", "Fine."]


async def test_the_hook_may_schedule_a_follow_up():
    async def before_turn(turn):
        if turn.origin is None:
            await session.start_turn("Follow up", origin="app", run_at=datetime.now(UTC) + timedelta(days=1))

    async with testing.gateway(["Fine."], before_turn=before_turn) as gateway:
        session = await gateway.client.create_session()
        await session.ask("Hello")
        assert len((await session.info()).scheduled_turns) == 1
