"""The main job, with no configuration."""


async def test_a_browser_tool_is_asked_for_answered_and_echoed(start_gateway):
    gateway = start_gateway()
    session = await gateway.create()
    async with gateway.socket(session["id"]) as socket:
        tools = await socket.call("session/tools/set", tools=[{"name": "click"}])
        assert tools["advertised"] == ["host__click"]
        turn = await socket.call("turn/start", input='/call click {"x": 1}')
        request = (await socket.next("item/tool_request"))["event"]
        assert (request["tool_name"], request["args"]) == ("click", {"x": 1})
        assert await socket.call("tool/respond", requestId=request["request_id"], content="clicked it") == {}
        ending = await socket.next("turn/completed")

    assert (ending["turnId"], ending["stopReason"], ending["error"]) == (turn["turnId"], "completed", None)
    assert "clicked it" in socket.text
    assert socket.seqs == list(range(1, len(socket.events) + 1))
    assert socket.events == await gateway.events(session["id"])
    roles = [message["role"] for message in await gateway.messages(session["id"])]
    assert roles == ["user", "assistant", "tool", "assistant"]
