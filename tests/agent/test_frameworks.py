"""The three real frameworks behind one gateway, on the scripted model."""

import asyncio
from importlib.util import find_spec

import pytest

from tests.agent.hosting import SECRET, answer, hosting, open_chat, runs
from tests.drivers.end_to_end.media import image_part, png
from tests.support.chat import PAY, said
from tests.support.mcp_server import recorded
from tests.support.needs import need
from tests.support.provider import Call, Finish, Gate, HttpError, Reasoning, Text, Usage
from tests.support.shared_provider import model_server, provider  # noqa: F401
from tests.support.waiting import until

PYDANTIC, OPENAI, LANGGRAPH = FRAMEWORKS = ["with_pydantic_ai", "with_openai_agents", "with_langgraph"]
IMAGE = image_part(png(1))
IMPORT_TIMEOUT = 90


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):  # noqa: F811
    need(all(map(find_spec, ("pydantic_ai", "agents", "langchain"))), "run scripts/setup frameworks")
    folder = tmp_path_factory.mktemp("gateway")
    with hosting(
        folder,
        [*FRAMEWORKS, "typed", "hand_built", "connected"],
        provider=model_server,
        rpc_timeout=IMPORT_TIMEOUT,
    ) as gateway:
        yield gateway


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
async def chat(gateway, provider, framework):  # noqa: F811
    chat = await open_chat(gateway, framework, provider)
    async with chat.sockets:
        yield chat
    await chat.check_log()


@pytest.fixture
async def openai_chat(gateway, provider):  # noqa: F811
    return await open_chat(gateway, OPENAI, provider)


def sent(chat):
    """What the model was last sent, without the system prompt."""
    return said(chat.provider.requests[-1].messages)


async def test_it_streams_to_a_client_with_its_own_prompt(chat, framework):
    tab, gate = await chat.tab(), Gate()
    chat.provider.reply(Reasoning("hm"), "Hel", gate, Text("lo"), Usage(prompt=30, completion=4, cached=8))
    turn_id = await chat.start("hi")
    assert (await tab.next("item/token"))["event"]["text"] == "Hel"
    gate.open()
    turn = await chat.ended(turn_id)
    assert (turn["stopReason"], turn["text"]) == ("completed", "Hello")
    assert [turn["usage"][f"{name}Tokens"] for name in ("prompt", "completion", "cached")] == [30, 4, 8]
    assert chat.provider.requests[-1].system == "You work in a shop."
    if framework != LANGGRAPH:  # ChatOpenAI drops `reasoning_content`.
        assert (await chat.messages())[-1]["reasoning_content"] == "hm"


async def test_it_calls_its_own_tool_and_a_pages(chat):
    chat.provider.reply("Looking.", Call("whoami"), Call("click", {"on": "buy"}), Usage(10, 5))
    chat.provider.reply("Done.", Usage(20, 5))
    turn_id = await chat.start("go")
    request = await answer(chat, "tool/respond", content="clicked")
    assert (request["toolName"], request["args"]) == ("click", {"on": "buy"})
    turn = await chat.ended(turn_id)
    assert (turn["text"], turn["usage"]["totalTokens"]) == ("Looking.\n\nDone.", 40)
    results = {"clicked", f"{chat.id} None {{}}"}
    assert set(chat.provider.requests[-1].results) == results
    messages = await chat.messages()
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "tool", "assistant"]
    assert {message["content"] for message in messages[2:4]} == results
    assert len(await chat.events("item/step")) == 2


async def test_a_pages_error_and_images_reach_the_model(chat):
    chat.provider.reply(Call("click"))
    turn_id = await chat.start([{"type": "text", "text": "see"}, IMAGE])
    await answer(chat, "tool/respond", content="no such button", isError=True)
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert "no such button" in chat.provider.requests[-1].results[0]
    assert sent(chat)[0][1][1]["image_url"]["url"] == IMAGE["image_url"]["url"]


async def test_an_image_in_a_pages_result_leaves_a_conversation_that_works(chat, framework):
    chat.provider.reply(Call("look"))
    turn_id = await chat.start("look")
    await answer(chat, "tool/respond", content=[IMAGE])
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert (await chat.say("and now?"))["stopReason"] == "completed"
    if framework != OPENAI:  # That SDK sends such an image only on the Responses API.
        assert IMAGE["image_url"]["url"] in str(sent(chat))


async def test_its_approval_is_a_permission_request(chat):
    chat.provider.reply(Call("refund", {"amount": 5}))
    turn_id = await chat.start("refund")
    await chat.gateway.pending(chat.id)
    assert runs(chat) == []
    request = await answer(chat, "permission/respond", decision="allow_once")
    assert (request["toolName"], request["args"]) == ("refund", {"amount": 5})
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert runs(chat) == [("refund", {"amount": 5})]
    assert [m["content"] for m in await chat.messages() if m["role"] == "tool"] == ["refunded 5"]

    chat.provider.reply(Call("refund", {"amount": 6}))
    turn_id = await chat.start("again")
    await answer(chat, "permission/respond", decision="deny", reason="once is enough")
    await chat.ended(turn_id)
    assert "once is enough" in chat.provider.requests[-1].results[0]
    assert (len(runs(chat)), len(chat.provider.requests)) == (1, 4)
    assert (await chat.messages())[-2]["isError"]


async def test_an_approval_edits_its_call_where_the_framework_allows(chat, framework):
    chat.provider.reply(Call("refund", {"amount": 500}))
    turn_id = await chat.start("refund")
    (request,) = await chat.gateway.pending(chat.id)
    allow = {"requestId": request["requestId"], "decision": "allow_once"}
    refusal = await chat.refused("permission/respond", **allow, args={"amount": "lots"})
    assert refusal.kind == ("unsupported" if framework == OPENAI else "invalid_request")
    amount = 500 if framework == OPENAI else 50
    await chat.call("permission/respond", **allow, args={"amount": amount})
    await chat.ended(turn_id)
    assert runs(chat) == [("refund", {"amount": amount})]
    assert f"refunded {amount}" in chat.provider.requests[-1].results[0]


async def test_an_interrupt_keeps_what_was_said(chat):
    turn_id, _ = await chat.hold()
    await chat.call("turn/interrupt")
    assert (await chat.ended(turn_id))["stopReason"] == "interrupted"
    await until(lambda: chat.provider.requests[0].abandoned)
    chat.provider.reply(Call("ship"))
    turn_id = await chat.start("ship it")
    await until(lambda: runs(chat))
    assert sent(chat) == [("user", "go"), ("assistant", "so far "), ("user", "ship it")]
    assert chat.provider.requests[-1].system == "You work in a shop."
    await chat.call("turn/interrupt")
    await chat.ended(turn_id)
    assert (await chat.say("well?"))["stopReason"] == "completed"
    assert "It may have run" in chat.provider.requests[-1].results[0]


async def test_a_steer_is_read_before_the_turn_ends(chat):
    turn_id, gate = await chat.hold()
    await chat.call("turn/steer", input="in French")
    gate.open()
    await chat.ended(turn_id)
    assert sent(chat) == [("user", "go"), ("assistant", "so far and the rest"), ("user", "in French")]


async def test_fork_truncate_and_reset(chat):
    await chat.say("one", "1")
    second = await chat.say("two", "2")
    fork = await chat.fork(beforeTurnId=second["turnId"])
    await fork.say("other")
    assert sent(chat) == [("user", "one"), ("assistant", "1"), ("user", "other")]
    await chat.say("instead", replaceTurnId=second["turnId"])
    assert sent(chat) == [("user", "one"), ("assistant", "1"), ("user", "instead")]
    await chat.call("session/reset")
    await chat.say("anew")
    assert sent(chat) == [("user", "anew")]


async def test_each_concurrent_turn_knows_its_own_session(gateway, provider, framework):  # noqa: F811
    gate, names = Gate(), [f"user{number}" for number in range(5)]
    provider.respond = lambda request: request.results[0] if request.results else [gate, Call("whoami")]
    chats = [await open_chat(gateway, framework, owner=name, attributes={"tenant": name}) for name in names]
    turns = asyncio.gather(*(chat.say("who?") for chat in chats))
    await gate.reached(len(chats))
    gate.open()
    expected = [f"{chat.id} {name} {{'tenant': '{name}'}}" for chat, name in zip(chats, names, strict=True)]
    assert [turn["text"] for turn in await turns] == expected


async def test_a_failure_is_in_the_log_and_in_no_event(chat):
    before = len(chat.gateway.log)
    await chat.say("go", Call("explode"))
    await until(lambda: "the shelf fell over" in chat.gateway.log[before:])
    assert "in explode" in chat.gateway.log[before:]
    assert SECRET not in chat.gateway.log
    assert "shelf" not in str(await chat.events())
    assert (await chat.say("again", HttpError(400)))["stopReason"] == "error"
    assert (await chat.say("again"))["stopReason"] == "completed"


async def test_pydantic_dependencies_typed_outputs_and_rejected_answers(gateway, provider):  # noqa: F811
    chat = await open_chat(gateway, "typed", provider, owner="ann")
    assert (await chat.say("two, please", Call("final_result", {"count": 2})))["text"] == '{"count":2}'
    assert provider.requests[-1].system == "You serve ann."
    assert not any(message.get("isError") for message in await chat.messages())
    provider.reply("Go away.")
    assert (await chat.say("thanks", "Welcome."))["text"] == "Welcome."


async def test_openai_handoffs_keep_the_pages_tools_and_approvals(openai_chat):
    chat = openai_chat
    for call in (Call("transfer_to_billing"), Call("refund", {"amount": 1}), Call("click")):
        chat.provider.reply(call)
    turn_id = await chat.start("bill me")
    await answer(chat, "permission/respond", decision="allow_once")
    await answer(chat, "tool/respond", content="clicked")
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert chat.provider.requests[-1].system == "You do the billing."
    assert not any(message.get("isError") for message in await chat.messages())


async def test_openai_guardrails_keep_a_refused_input_from_the_model(openai_chat):
    assert (await openai_chat.say("my password"))["error"] == "the agent's guardrail refused the input"
    await openai_chat.say("hello")
    assert sent(openai_chat) == [("user", "hello")]


async def test_openai_with_its_own_mcp_server_and_context(gateway, provider):  # noqa: F811
    for owner in ("ann", "bob"):
        chat = await open_chat(gateway, "connected", provider, owner=owner)
        assert (await chat.say("pay", Call("pay", {"tag": owner})))["stopReason"] == "completed"
        assert provider.requests[-1].system == f"You serve {owner}."
    assert [call["args"] for call in recorded(gateway.folder / "runs-mcp")] == [
        {"tag": "ann"},
        {"tag": "bob"},
    ]
    turn = await chat.say("more", "half an", Finish("length"))
    assert (turn["stopReason"], turn["finishReason"], turn["text"]) == ("completed", "length", "half an")
    await chat.say("go on")
    assert sent(chat)[-2:] == [("assistant", "half an"), ("user", "go on")]


async def test_openai_tracing_is_off(openai_chat):
    await openai_chat.say("trace", Call("tracing"))
    assert openai_chat.provider.requests[-1].results == ["NoOpTrace"]


async def test_a_hand_built_graph_keeps_its_state_and_takes_no_tools(gateway):
    chat = await open_chat(gateway, "hand_built", tools=())
    assert (await chat.refused("session/tools/set", tools=[PAY])).kind == "unsupported"
    assert (await chat.say("hi"))["text"] == "turn 1, 1 messages, None"
    turn_id = await chat.start("ask")
    request = await answer(chat, "permission/respond", decision="deny")
    assert (request["toolName"], request["args"]) == ("answer", {"question": "Sure?"})
    assert (await chat.ended(turn_id))["text"] == "turn 2, 3 messages, False"
    assert (await (await chat.fork()).say("hi"))["text"] == "turn 3, 5 messages, None"


async def test_after_kill_9_it_remembers_resumes_and_runs_no_tool_again(gateway, provider):  # noqa: F811
    """One kill serves all three frameworks, since each must then be imported again."""
    waiting, shipping = [], []
    for framework in FRAMEWORKS:
        chat = await open_chat(gateway, framework, provider)
        await chat.say("I am Ann", "Hello Ann")
        provider.reply(Call("refund", {"amount": 5}))
        provider.reply(Call("whoami"), Call("click"))
        waiting.append((chat, await chat.start("go")))
        await answer(chat, "permission/respond", decision="allow_once")
        await gateway.pending(chat.id)
        await until(lambda chat=chat: len(runs(chat)) == 2)

        chat = await open_chat(gateway, framework, provider)
        provider.reply(Call("ship"))
        shipping.append((chat, await chat.start("ship it")))
        await until(lambda chat=chat: runs(chat))
        await until(lambda chat=chat: chat.events("item/tool_call"))
    gateway.kill()
    gateway.start()

    async def imported():
        runtimes = (await gateway.get("/v1/runtimes"))["runtimes"]
        return all(runtime["capabilities"] for runtime in runtimes if runtime["name"] in FRAMEWORKS)

    await until(imported, timeout=IMPORT_TIMEOUT)
    for chat, turn_id in waiting:
        await answer(chat, "tool/respond", content="clicked")
        assert (await chat.ended(turn_id))["stopReason"] == "completed"
        assert sent(chat)[:3] == [("user", "I am Ann"), ("assistant", "Hello Ann"), ("user", "go")]
        assert "clicked" in provider.requests[-1].results
        assert [tool for tool, _ in runs(chat)] == ["refund", "whoami"]
        await chat.check_log()
    for chat, turn_id in shipping:
        assert (await chat.ended(turn_id))["stopReason"] == "error"
        await chat.say("well?")
        assert "It may have run" in provider.requests[-1].results[0]
        shown = [message["content"] for message in await chat.messages() if message["role"] == "tool"]
        assert len(shown) == 1 and "It may have run" in shown[0]
        assert runs(chat) == [("ship", {})]


async def test_a_page_that_opens_in_mid_turn_brings_its_tools(chat, framework):
    chat.provider.reply(Call("click"))
    if live := framework != OPENAI:
        chat.provider.reply(Call("there"))
    turn_id = await chat.start("go")
    await chat.gateway.pending(chat.id)
    page = await chat.tab()
    await page.call("page/tools/set", tabId="1", tools=[{"name": "there"}])
    await answer(chat, "tool/respond", content="clicked")
    if live:
        assert (await answer(chat, "tool/respond", content="here"))["toolName"] == "there"
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
    assert ("host__there" in chat.provider.requests[-1].tools) == live
    await chat.say("again")
    assert "host__there" in chat.provider.requests[-1].tools
