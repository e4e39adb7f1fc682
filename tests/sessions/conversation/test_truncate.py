"""Dropping turns from a conversation, replacing them, and getting them back in a fork."""

from tests.support.chat import said
from tests.support.provider import HttpError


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


async def test_a_dropped_failure_does_not_make_the_same_words_a_resend_of_the_turn_before(chat):
    await chat.say("more", "one")
    failed = await chat.say("more", HttpError(400, "no"))
    await chat.say("more", "two", replaceTurnId=failed["turnId"])
    sent = said(chat.provider.requests[-1].messages)
    assert sent == [("user", "more"), ("assistant", "one"), ("user", "more")]


async def test_a_summary_goes_with_the_turn_that_wrote_it_and_stays_for_earlier_turns(chat):
    provider = chat.provider
    for word in "alpha ", "beta ":
        await chat.say(word * 5000, "noted")
    provider.reply(HttpError(400, "This model's maximum context length is 8192 tokens."))
    provider.respond = lambda request: "the-gist"
    compacted = (await chat.say("go on"))["turnId"]
    (later,) = await talk(chat, 1)

    await talk(chat, 2, replaceTurnId=later)
    sent = provider.requests[-1].raw
    assert [word in sent for word in (b"the-gist", b"go on", b"alpha alpha", b"q1")] == [1, 1, 0, 0]
    await talk(chat, 3, replaceTurnId=compacted)
    assert provider.requests[-1].texts("user") == ["alpha " * 5000, "beta " * 5000, "q3"]
    assert b"the-gist" not in provider.requests[-1].raw

    await talk(await chat.fork(throughTurnId=later), 4)
    sent = provider.requests[-1].raw
    assert [word in sent for word in (b"the-gist", b"q1", b"alpha alpha", b"q2")] == [1, 1, 0, 0]
