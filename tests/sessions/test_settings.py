"""A session's model and tools, and reset."""

from tests.support.chat import TOOLS, said

WEATHER = {
    "name": "weather",
    "description": "The forecast",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    "capability": "read",
}


async def test_a_new_model_gets_the_conversation_so_far(chat, door, provider):
    await chat.say("one", "1")
    assert await door.call("session/model/set", model="main/larger") == {"model": "main/larger"}
    await chat.say("two")
    assert [request.model for request in provider.requests] == ["scripted", "larger"]
    assert said(provider.requests[1].messages) == [("user", "one"), ("assistant", "1"), ("user", "two")]
    assert (await chat.get())["model"] == "main/larger"
    assert [told["model"] for told in await chat.events("session/updated")] == ["main/larger"]


async def test_tools_are_replaced_and_read_back_as_they_can_be_put(chat, door, provider):
    tools = await door.call("session/tools/set", tools=[WEATHER])
    assert tools["tools"] == [WEATHER | {"executor": "client"}]
    assert tools["advertised"] == ["host__weather"]
    assert await door.call("session/tools/get") == tools
    assert await door.call("session/tools/set", tools=tools["tools"]) == tools
    await chat.say("hi")
    assert provider.requests[0].body["tools"] == tools["toolSpecs"]
    assert [told["tools"] for told in await chat.events("session/updated")] == [tools["tools"]]

    assert (await door.call("session/tools/set", tools=[]))["advertised"] == []
    await chat.say("again")
    assert provider.requests[1].tools == []


async def test_reset_forgets_the_conversation_and_keeps_the_settings_and_the_log(chat, door, provider):
    await chat.say("a secret")
    before = await chat.events()
    assert await door.call("session/reset") == await door.call("session/tools/get")
    assert await chat.messages() == []
    await chat.say("anew", "fresh")

    assert said(provider.requests[1].messages) == [("user", "anew")]
    assert provider.requests[1].tools == provider.requests[0].tools
    assert said(await chat.messages()) == [("user", "anew"), ("assistant", "fresh")]
    after = await chat.events()
    assert after[: len(before)] == before
    assert after[len(before)]["method"] == "session/reset"
    await chat.check_log()


async def test_nothing_is_changed_under_a_running_turn(chat, door):
    turn_id, gate = await chat.hold()
    refusals = [
        await door.refused("session/model/set", model="main/larger"),
        await door.refused("session/tools/set", tools=[]),
        await door.refused("session/tools/set", tools=TOOLS),
        await door.refused("session/reset"),
        await chat.refused("session/fork"),
    ]
    assert [refusal.kind for refusal in refusals] == ["turn_active"] * 5
    gate.open()
    assert (await chat.ended(turn_id))["text"] == "so far and the rest"
    assert await chat.events("session/updated") == []
