"""Turns with `runAt`."""

import asyncio
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.sessions.recovery.test_rollbacks import turngate
from tests.support.chat import Problem, configuration, said
from tests.support.clock import ClockedGateway
from tests.support.metrics import metric
from tests.support.waiting import until
from turngate.client import Client
from turngate.protocol.limits import MAX_QUEUED_TURNS, MAX_SCHEDULE_DAYS, MAX_SCHEDULED_TURNS
from turngate.protocol.utils.clock import iso

HOUR = 3600
PAST = "2020-01-01T00:00:00Z"


def from_now(seconds):
    return iso(time.time() + seconds)


@pytest.fixture
def early_chat(tmp_path, provider, new_chat):
    """Makes a session on a gateway whose clock is an hour behind, so that "now" is not yet due."""
    with ExitStack() as stack:

        async def start(**config):
            gateway = ClockedGateway(tmp_path / "gateway", configuration(provider) | config, offset=-HOUR)
            return await new_chat(stack.enter_context(gateway))

        yield start


async def status(chat, turn_id):
    return (await chat.get(f"/turns/{turn_id}"))["status"]


async def life_of(chat, turn_id):
    events = [event for event in await chat.events() if event["params"].get("turnId") == turn_id]
    return [event["method"].removeprefix("turn/") for event in events if event["method"].startswith("turn/")]


async def test_a_turn_starts_at_its_time(chat, door):
    run_at = from_now(0.5)
    turn = await door.call("turn/start", input="Follow up", runAt=run_at)
    assert (turn["status"], turn["runAt"]) == ("scheduled", run_at)

    assert (await chat.ended(turn["turnId"]))["stopReason"] == "completed"
    assert await life_of(chat, turn["turnId"]) == ["scheduled", "accepted", "started", "completed"]
    assert (await chat.events("turn/accepted"))[0]["at"] >= run_at
    assert (await chat.get())["scheduledTurns"] == []
    await chat.check_log()


async def test_a_waiting_turn_leaves_the_session_idle_and_can_be_cancelled(chat, door):
    run_at = from_now(HOUR)
    turn_id = await chat.start("Secret plan", runAt=run_at)
    await chat.say("Hello")
    await chat.call("session/model/set", model="main/larger")
    fork = await chat.fork()
    await chat.call("session/reset")

    view, page = await chat.get(), await chat.get("/messages")
    assert (view["status"], view["scheduledTurns"]) == ("idle", [{"turnId": turn_id, "runAt": run_at}])
    assert (page["messages"], page["queued"], (await fork.get())["scheduledTurns"]) == ([], [], [])
    assert (await chat.get(f"/turns/{turn_id}/model-requests"))["requests"] == []
    assert (await door.refused("turn/interrupt")).kind == "no_active_turn"
    for _ in range(2):
        await door.call("turn/interrupt", turnId=turn_id)
    assert (await chat.ended(turn_id))["stopReason"] == "interrupted"
    assert await life_of(chat, turn_id) == ["scheduled", "completed"]
    assert "Secret plan" not in str(await chat.events())


async def test_due_turns_queue_behind_a_running_one_in_the_order_of_their_times(early_chat):
    chat = await early_chat()
    _, gate = await chat.hold("first")
    third = await chat.start("third", runAt=from_now(0))
    await chat.start("second", runAt=from_now(-60))
    chat.gateway.set_clock(0)

    async def queued():
        return await status(chat, third) == "queued"

    await until(queued)
    gate.open()
    await chat.ended(third)
    assert [text for role, text in said(await chat.messages()) if role == "user"] == [
        "first",
        "second",
        "third",
    ]


async def test_a_full_queue_postpones_a_due_turn(chat):
    await chat.hold()
    queued = [await chat.queue("more") for _ in range(MAX_QUEUED_TURNS)]
    before = (await chat.get())["seq"]
    turn_id = await chat.start("due", runAt=PAST)
    scheduled_at = (await chat.events("turn/scheduled"))[0]["at"]

    async def postponed():
        return (await chat.get())["updatedAt"] > iso(datetime.fromisoformat(scheduled_at).timestamp() + 0.5)

    async def accepted():
        return await status(chat, turn_id) == "queued"

    await until(postponed)
    assert (await status(chat, turn_id), (await chat.get())["seq"]) == ("scheduled", before + 1)
    await chat.call("turn/interrupt", turnId=queued[0])
    await until(accepted)


async def test_a_key_finds_its_turn_before_and_after_it_has_run(chat, provider):
    body = {"runAt": from_now(0.3), "idempotencyKey": "once"}
    turn_id = await chat.start("Remind", **body)
    assert await chat.start("Remind", **body) == turn_id
    await chat.ended(turn_id)
    assert await chat.start("Remind", **body) == turn_id
    for other in (from_now(HOUR), None):
        assert (
            "idempotency key"
            in (await chat.refused("turn/start", input="Remind", **body | {"runAt": other})).message
        )
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"runAt": "2030-01-31T09:00:00"}, "time zone"),
        ({"runAt": "2030-01-31"}, "time zone"),
        ({"runAt": "tomorrow"}, "ISO 8601"),
        ({"runAt": 1900000000}, "runAt"),
        ({"runAt": "9999-12-31T23:59:59-23:00"}, f"{MAX_SCHEDULE_DAYS} days"),
        ({"runAt": PAST, "wait": True}, "wait"),
    ],
)
async def test_a_bad_time_is_refused_with_its_cause(chat, body, cause):
    problem = await chat.refused("turn/start", input="Remind", **body)
    assert (problem.status, cause in problem.message, await chat.events()) == (422, True, [])


@pytest.mark.parametrize(
    "run_at", [" 2020-01-01t00:00:00z\n", "2020-01-01 01:00+01:00", "0001-01-01T00:00+23:00"]
)
async def test_a_time_in_the_past_is_due_at_once(chat, run_at):
    assert (await chat.ended(await chat.start("Remind", runAt=run_at)))["stopReason"] == "completed"


async def test_users_and_ephemeral_sessions_cannot_schedule(gateway, new_chat):
    chat, token = await new_chat(gateway, owner="ann"), await gateway.token("ann")
    response = await gateway.request(
        "POST", chat.path + "/turns", {"input": "Hi", "runAt": PAST}, token=token
    )
    assert Problem(response).kind == "forbidden"
    ephemeral = await new_chat(gateway, ephemeral=True)
    assert "ephemeral" in (await ephemeral.refused("turn/start", input="Hi", runAt=PAST)).message


async def test_a_session_has_a_limit_and_deleting_it_ends_them_all(chat):
    tab, run_at = await chat.tab(), from_now(HOUR)
    ids = [
        (await tab.call("turn/start", input="Hi", runAt=run_at))["turnId"] for _ in range(MAX_SCHEDULED_TURNS)
    ]
    assert (await chat.refused("turn/start", input="Hi", runAt=run_at)).kind == "quota"
    await chat.delete()
    await tab.next("session/deleted")
    assert [event["params"]["turnId"] for event in tab.events if event["method"] == "turn/completed"] == ids


async def test_the_python_client(gateway, chat):
    run_at = datetime.now(timezone(timedelta(hours=-5))).replace(microsecond=0)
    async with Client(gateway.url, gateway.key) as client:
        session = client.session(chat.id)
        turn = await session.start_turn("Remind", run_at=run_at, origin="app")
        assert (turn.status, turn.run_at) == ("scheduled", run_at.astimezone(UTC))
        assert (await session.wait(turn.turn_id)).stop_reason == "completed"
        assert (await session.messages()).messages[0]["origin"] == "app"


async def test_a_backlog_after_a_crash_starts_once_at_a_bounded_pace_on_the_new_preset(
    early_chat, new_chat, provider
):
    first = await early_chat(
        limits={"scheduled_turns_per_second": 1}, agents={"default": {"system_prompt": "Old"}}
    )
    gateway = first.gateway
    chats = [first, *[await new_chat(gateway) for _ in range(3)]]
    run_at = from_now(0)
    turns = await asyncio.gather(*(chat.start("Remind", runAt=run_at) for chat in chats))
    gateway.kill()
    gateway.set_clock(0)
    gateway.config["agents"]["default"]["system_prompt"] = "New"
    restarted_at = time.time()
    gateway.start()

    for chat, turn_id in zip(chats, turns, strict=True):
        await chat.ended(turn_id)
    gateway.kill()
    gateway.start()
    await first.ended(await first.start("Last", runAt=from_now(0)))
    assert [(each.prompt, each.system) for each in provider.requests] == [("Remind", "New")] * 4 + [
        ("Last", "New")
    ]
    times = sorted([datetime.fromisoformat((await chat.events("turn/accepted"))[0]["at"]) for chat in chats])
    assert all(at.timestamp() >= restarted_at + place for place, at in enumerate(times)), times


async def test_the_session_leaves_memory_and_outlives_retention_while_it_waits(own_chat, new_chat):
    chat = await own_chat(idle_session=0.2)
    gateway = chat.gateway
    turn_id = await chat.start("Remind", runAt=from_now(HOUR))
    gateway.stop()
    gateway.config["limits"]["retention_days"] = 1 / 86400  # Until now, nothing kept the session from it.
    gateway.start()
    await chat.get()
    await new_chat(gateway)

    async def only_it_is_left():
        listed = [session["id"] for session in (await gateway.get("/v1/sessions"))["sessions"]]
        return listed == [chat.id] and await metric(gateway, "turngate_sessions") == 0

    await until(only_it_is_left)
    assert await status(chat, turn_id) == "scheduled"


async def test_a_restore_ends_the_turns_that_may_have_run_and_keeps_the_rest(early_chat, provider, tmp_path):
    chat = await early_chat()
    gateway, later = chat.gateway, await chat.start("later", runAt=from_now(HOUR))
    soon = await chat.start("soon", runAt=from_now(0))
    gateway.kill()
    gateway.set_clock(0)
    turngate(gateway, "backup", tmp_path / "backup")
    gateway.start()
    assert (await chat.ended(soon))["stopReason"] == "completed"
    gateway.stop()
    turngate(gateway, "restore", tmp_path / "backup")
    gateway.start()

    assert "restored from a backup" in (await chat.ended(soon))["error"]
    assert (await status(chat, later), len(provider.requests)) == ("scheduled", 1)
