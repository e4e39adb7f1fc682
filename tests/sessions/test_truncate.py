"""Dropping turns from a conversation, replacing them, and getting them back in a fork."""

from tests.support.chat import said


def exchanges(*names):
    return [message for name in names for message in (("user", f"q{name}"), ("assistant", f"a{name}"))]


async def talk(chat, *names, **body):
    return [(await chat.say(f"q{name}", f"a{name}", **body))["turnId"] for name in names]


async def assert_conversation(chat, *names):
    assert said(await chat.messages()) == exchanges(*names)
    await talk(chat, "?")
    assert said(chat.provider.requests[-1].messages) == [*exchanges(*names), ("user", "q?")]


async def test_the_model_and_the_transcript_lose_the_turns_and_the_log_keeps_them(chat):
    first, second, third = await talk(chat, 0, 1, 2)
    tab = await chat.tab()
    await tab.call("session/truncate", beforeTurnId=second)
    await assert_conversation(chat, 0)
    assert [event["beforeTurnId"] for event in await chat.events("session/truncated")] == [second]
    assert (await chat.get(f"/turns/{third}"))["text"] == "a2"
    for gone in (second, third, "nonsense"):
        problem = await chat.refused("session/truncate", beforeTurnId=gone)
        assert (problem.kind, "beforeTurnId" in problem.message) == ("not_found", True)
    await chat.call("session/truncate", beforeTurnId=first)
    await assert_conversation(chat)
    await chat.check_log()


async def test_a_fork_goes_through_any_turn_of_any_branch(chat):
    t0, t1, t2 = await talk(chat, 0, 1, 2)
    (t3,) = await talk(chat, 3, replaceTurnId=t2)
    (t4,) = await talk(chat, 4, replaceTurnId=t1)
    (t5,) = await talk(chat, 5, replaceTurnId=t0)
    for turn_id, names in {t0: [0], t1: [0, 1], t2: [0, 1, 2], t3: [0, 1, 3], t4: [0, 4], t5: [5]}.items():
        await assert_conversation(await chat.fork(throughTurnId=turn_id), *names)
    assert (await chat.refused("session/fork", throughTurnId=t0, beforeTurnId=t5)).status == 422
    await chat.call("session/reset")
    assert (await chat.refused("session/fork", throughTurnId=t2)).kind == "not_found"


async def test_a_fork_is_truncated_among_the_turns_that_it_inherited(chat):
    t0, t1, t2 = await talk(chat, 0, 1, 2)
    fork = await chat.fork()
    await talk(fork, 3)
    await fork.call("session/truncate", beforeTurnId=t1)
    await assert_conversation(fork, 0)
    assert (await fork.refused("session/truncate", beforeTurnId=t2)).kind == "not_found"
    await fork.call("session/truncate", beforeTurnId=t0)
    await assert_conversation(fork)
    await assert_conversation(await fork.fork(throughTurnId=t2), 0, 1, 2)


async def test_a_replacement_stops_the_running_turn_unless_it_is_refused(chat):
    await talk(chat, 0)
    running, _ = await chat.hold()
    queued = await chat.queue("later")
    assert (await chat.refused("session/truncate", beforeTurnId=running)).kind == "turn_active"
    for body in ({"outputSchema": {"type": 7}}, {"replaceTurnId": "nonsense"}, {"input": ""}):
        await chat.refused("turn/start", **{"input": "x", "replaceTurnId": running} | body)
    assert (await chat.get())["activeTurnId"] == running

    body = {"replaceTurnId": running, "idempotencyKey": "k"}
    (new,) = await talk(chat, 1, **body)
    assert await chat.start("q1", **body) == new
    assert [(await chat.ended(turn))["stopReason"] for turn in (running, queued)] == ["interrupted"] * 2
    await assert_conversation(chat, 0, 1)
