"""Copying a conversation, whole or up to a turn."""

from tests.support.chat import params_of, said


async def test_a_fork_has_the_conversation_and_the_settings_and_then_goes_its_own_way(
    gateway, provider, new_chat
):
    chat = await new_chat(gateway, model="main/larger", systemPrompt="Be terse.", owner="ann", title="t")
    request = await chat.ask("click")
    await chat.call("tool/respond", requestId=request["requestId"], content="clicked")
    await chat.ended(request["turnId"])
    fork = await chat.fork()

    source, copy = await chat.get(), await fork.get()
    assert all(copy[name] == source[name] for name in ("model", "systemPrompt", "owner", "title", "tools"))
    assert copy["usage"]["totalTokens"] == 0
    (forked,) = params_of(await fork.events(), "session/forked")
    assert (forked["seq"], forked["from"], forked["messages"]) == (1, chat.id, await fork.messages())
    assert said(await fork.messages()) == said(await chat.messages())

    await chat.say("in the source")
    await fork.say("in the fork")
    in_source, in_fork = provider.requests[-2:]
    assert in_fork.messages[:-1] == in_source.messages[:-1]
    assert "in the fork" not in str(await chat.messages())
    assert "in the source" not in str(await fork.messages())


async def test_before_turn_id_leaves_out_that_turn_and_all_after_it(chat, provider):
    turns = [await chat.say(f"q{number}", f"a{number}") for number in range(3)]
    kept = []
    for number, turn in enumerate(turns):
        fork = await chat.fork(beforeTurnId=turn["turnId"])
        assert said(await fork.messages()) == kept
        await fork.say("edited")
        assert said(provider.requests[-1].messages) == [*kept, ("user", "edited")]
        kept += [("user", f"q{number}"), ("assistant", f"a{number}")]


async def test_a_fork_can_be_forked_before_a_turn_that_it_inherited(chat, provider):
    await chat.say("q0", "a0")
    inherited = await chat.say("q1", "a1")
    fork = await chat.fork()
    await fork.say("q2", "a2")
    second = await fork.fork(beforeTurnId=inherited["turnId"])
    await second.say("edited")
    assert said(provider.requests[-1].messages) == [("user", "q0"), ("assistant", "a0"), ("user", "edited")]


async def test_pages_run_on_into_inherited_messages(chat):
    await chat.say("q0", "a0")
    fork = await chat.fork()
    await fork.say("q1", "a1")
    newest = await fork.get("/messages", limit=3)
    older = await fork.get("/messages", before=newest["nextCursor"])
    assert [text for _, text in said(older["messages"] + newest["messages"])] == ["q0", "a0", "q1", "a1"]


async def test_a_fork_outlives_its_source(chat, provider):
    await chat.say("q0", "a0")
    fork = await chat.fork()
    await chat.delete()
    await fork.say("q1")
    assert provider.requests[-1].texts("user") == ["q0", "q1"]


async def test_what_a_reset_forgot_is_not_forked(chat, provider):
    forgotten = await chat.say("old")
    await chat.call("session/reset")
    for turn_id in (forgotten["turnId"], "nonsense"):
        problem = await chat.refused("session/fork", beforeTurnId=turn_id)
        assert (problem.kind, "beforeTurnId" in problem.message) == ("not_found", True)
    await (await chat.fork()).say("new")
    assert said(provider.requests[-1].messages) == [("user", "new")]


async def test_a_fork_can_be_reset(chat, provider):
    await chat.say("old")
    fork = await chat.fork()
    await fork.call("session/reset")
    assert await fork.messages() == []
    await fork.say("new")
    assert said(provider.requests[-1].messages) == [("user", "new")]
