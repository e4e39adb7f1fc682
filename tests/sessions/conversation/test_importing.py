"""Creating a session with an earlier conversation."""

from tests.support.chat import Problem, said

ASK, ANSWER = {"role": "user", "content": "q0"}, {"role": "assistant", "content": "a0"}
CALL = {"id": "c1", "type": "function", "function": {"name": "click", "arguments": "{}"}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "clicked"}
EARLIER = [ASK, ANSWER, {"role": "user", "content": "q1"}, CALLING, RESULT, ANSWER]


async def test_the_model_goes_on_from_the_messages_and_they_can_be_truncated(gateway, provider, new_chat):
    chat = await new_chat(gateway, messages=EARLIER)
    shown = await chat.messages()
    assert said(shown) == said(EARLIER)
    assert (await chat.events("session/imported"))[0]["messages"] == shown
    parts = (await chat.get("/chat"))["messages"][-1]["parts"]
    assert [(part["type"], part["output"]) for part in parts if "output" in part] == [
        ("tool-click", "clicked")
    ]

    await chat.say("q2")
    request = provider.requests[-1]
    assert (request.texts("user"), b'"name":"click"' in request.raw) == (["q0", "q1", "q2"], False)

    await chat.say("edited", replaceTurnId=shown[2]["turnId"])
    assert said(provider.requests[-1].messages) == [*said([ASK, ANSWER]), ("user", "edited")]
    copy = await new_chat(gateway, messages=shown)
    assert said(await copy.messages()) == said(shown)


async def test_messages_that_no_provider_would_take_are_refused(gateway):
    for messages, cause in [
        ([7], "messages.0"),
        ([ASK, {"role": "narrator", "content": "x"}], "messages.1"),
        ([{"role": "system", "content": "x"}], "systemPrompt"),
        ([{"role": "user", "content": " "}], "empty"),
        ([ASK, RESULT], "messages.1: tool_call_id"),
        ([ASK, CALLING, ASK], "messages.2: the calls"),
        ([ASK, CALLING], "need their results"),
    ]:
        problem = Problem(await gateway.request("POST", "/v1/sessions", {"messages": messages}))
        assert (problem.status, cause in problem.message) == (422, True), problem.message
    token = await gateway.token("importer")
    assert (
        Problem(await gateway.request("POST", "/v1/sessions", {"messages": [ASK]}, token=token)).status == 403
    )
    assert (await gateway.get("/v1/sessions", params={"owner": "importer"}))["sessions"] == []
