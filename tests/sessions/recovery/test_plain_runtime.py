"""A runtime with none of the extensions, as Jan is: it cannot load a history or continue a turn."""

import pytest

from tests.support.chat import ONE_TURN_AT_A_TIME, configuration, said
from tests.support.gateway import Gateway


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = configuration(model_server, idle_session=1) | {"runtimes": {"plain": ONE_TURN_AT_A_TIME}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


async def test_a_waiting_turn_ends_with_its_runtime_and_the_next_gets_a_recap(gateway, chat, provider):
    await chat.say("My name is Ann", "Hello Ann")
    request = await chat.ask("click")
    await chat.call("tool/claim", requestId=request["requestId"], claimKey="k")
    await gateway.kill_runtimes()
    turn = await chat.ended(request["turnId"])
    assert (turn["stopReason"], turn["retryable"], await chat.outcomes()) == ("error", True, ["unknown"])

    await chat.say("Who am I?")
    recap = provider.requests[-1].prompt
    assert all(text in recap for text in ("My name is Ann", "Hello Ann", "may have run", "Who am I?"))
    assert [event["fidelity"] for event in await chat.events("session/restored")] == ["recap"]
    assert said(await chat.messages())[-2] == ("user", "Who am I?")
    await chat.say("And now?")
    assert provider.requests[-1].prompt == "And now?"


async def test_an_idle_session_that_cannot_be_restored_stays_in_its_process(
    gateway, chat, provider, new_chat
):
    await chat.say("one", "1")
    witness = await new_chat(gateway, ephemeral=True)
    await (await witness.tab()).closed()
    await chat.say("two")
    assert said(provider.requests[-1].messages) == [("user", "one"), ("assistant", "1"), ("user", "two")]


async def test_a_steer_during_the_last_answer_is_not_dropped(chat, provider):
    turn_id, gate = await chat.hold()
    await chat.call("turn/steer", input="In French")
    gate.open()
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert provider.requests[-1].prompt == "In French"
    await chat.check_log()


async def test_an_interrupted_turn_and_its_steer_reach_the_model_with_the_next(chat, provider):
    await chat.hold("first words")
    await chat.call("turn/steer", input="remember this")
    await chat.call("turn/interrupt")
    await chat.say("second")
    assert all(
        text in str(provider.requests[-1].messages) for text in ("first words", "so far", "remember this")
    )


async def test_a_fork_gets_a_recap_of_what_it_keeps(chat, provider):
    await chat.say("kept question", "kept answer")
    dropped = await chat.say("dropped question")
    await (await chat.fork(beforeTurnId=dropped["turnId"])).say("edited")
    recap = provider.requests[-1].prompt
    assert "kept question" in recap and "kept answer" in recap and "dropped" not in recap


async def test_after_a_truncation_the_runtime_gets_a_recap_of_what_is_left(chat, provider):
    first = await chat.say("kept question", "kept answer")
    dropped = await chat.say("dropped question")
    await chat.say("edited", replaceTurnId=dropped["turnId"])
    sent = str(provider.requests[-1].messages)
    assert "kept question" in sent and "kept answer" in sent and "dropped" not in sent
    await chat.say("anew", replaceTurnId=first["turnId"])
    assert provider.requests[-1].texts("user") == ["anew"]
