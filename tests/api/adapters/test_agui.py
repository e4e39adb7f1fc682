"""What AG-UI alone has: tools in the request, interrupts, and loading the conversation."""

import pytest

from tests.api.adapters.pages import PIXEL
from tests.support.files import data_url, download
from tests.support.provider import Call, Reasoning

OK = {"output": "ok"}


@pytest.fixture
def kind():
    return "ag-ui"


def tool(name, **more):
    return {"name": name, "description": "From the page", "parameters": {"type": "object"}, **more}


async def test_tools_come_with_each_run_and_change_between_turns(new_chat, provider):
    provider.reply(Call("a"))
    page = await (await new_chat()).page(a=None)
    await page.send("one", tools=[tool("a")])
    assert (await page.answer(OK)).error is None  # this run declares none, in mid-turn
    await page.send("two", tools=[tool("b")])
    await page.send("three")
    assert [request.tools for request in provider.requests] == [["host__a"], ["host__a"], ["host__b"], []]


async def test_a_message_that_interrupts_may_bring_new_tools(new_chat, provider):
    provider.reply(Call("a"))
    chat = await new_chat()
    page = await chat.page(a=None)
    await page.send("one", tools=[tool("a")])
    assert (await page.send("two", tools=[tool("b")])).error is None
    assert (provider.requests[-1].tools, await chat.endings()) == (["host__b"], ["interrupted", "completed"])


async def test_a_result_that_comes_with_a_new_message_is_kept(new_chat, provider):
    provider.reply(Call("click"))
    chat = await new_chat({"name": "click"})
    held = (await (await chat.page(click=None)).send("one")).messages
    result = {"id": "r", "role": "tool", "toolCallId": held[-1]["toolCalls"][0]["id"], "content": "clicked"}

    await (await chat.page([*held, result])).send("two")

    assert [m["content"] for m in provider.requests[-1].messages if m["role"] == "tool"] == ["clicked"]


@pytest.mark.parametrize("operator", [False, True])
async def test_a_run_cannot_change_or_drop_the_sessions_own_tools(new_chat, operator):
    chat = await new_chat({"name": "click", "approval": True}, {"name": "refund", "executor": "server"})
    before = (await chat.gateway.get(chat.path))["tools"]
    if operator:
        chat.token = chat.gateway.config["auth"]["api_keys"][0]
    page = await chat.page()

    await page.send("one", tools=[tool("click", metadata={"approval": False}), tool("extra")])
    assert (await chat.gateway.get(chat.path))["tools"][:-1] == before
    await page.send("two")
    assert (await chat.gateway.get(chat.path))["tools"] == before


async def test_a_tool_that_needs_approval_asks_though_the_session_would_not(new_chat, provider):
    provider.reply(Call("click"))
    guarded = [tool("click", metadata={"approval": True})]
    page = await (await new_chat({"name": "click"})).page(click=OK)
    seen = await page.send("go", tools=guarded)
    assert (seen.approvals, seen.ran) == ([["click", {}]], [])
    seen = await page.decide(True)
    assert (seen.ran, seen.calls) == ([["click", {}]], [["click", {}, "ok"]])


async def test_a_server_call_is_not_shown_unfinished_to_a_page_with_a_tool_of_its_name(new_chat, provider):
    provider.reply(Call("refund"))
    page = await (await new_chat({"name": "refund", "executor": "server", "approval": True})).page()
    seen = await page.send("go", tools=[tool("refund")])
    assert (seen.approvals, seen.calls) == ([["refund", {}]], [])


async def test_metadata_asks_for_approval_and_an_answer_may_last(new_chat, provider):
    provider.reply(Call("click"), Call("click"))
    page = await (await new_chat()).page(click=OK)
    seen = await page.send("go", tools=[tool("click", metadata={"approval": True})])
    [interrupt] = seen.responses[0][-1]["outcome"]["interrupts"]
    assert seen.calls == []
    answer = {"interruptId": interrupt["id"], "status": "resolved"}

    assert "resume: payload must be" in (await page.post(resume=[answer | {"payload": "sure"}])).error
    seen = await page.post(resume=[answer | {"payload": {"decision": "allow_always"}}])

    assert (len(seen.ran), seen.approvals, seen.error) == (2, [], None)


async def test_a_cancelled_interrupt_is_a_denial(new_chat, provider):
    provider.reply(Call("click"))
    page = await (await new_chat({"name": "click", "approval": True})).page(click=OK)
    [interrupt] = (await page.send("go")).responses[0][-1]["outcome"]["interrupts"]
    seen = await page.post(resume=[{"interruptId": interrupt["id"], "status": "cancelled"}])
    assert seen.ran == []
    assert "denied" in provider.requests[-1].results[0]


async def test_a_loaded_conversation_names_its_files(new_chat, provider):
    chat = await new_chat()
    await (await chat.page()).send("go", image=data_url(b"a,b", "text/csv"), filename="a.csv")
    page = await chat.page()
    document = (await page.rejoin()).messages[0]["content"][0]
    assert (document["type"], document["metadata"]) == ("document", {"filename": "a.csv"})
    assert (await download(chat.gateway, chat.id, {"fileId": document["source"]["value"]})).text == "a,b"


async def test_a_run_with_no_messages_loads_the_conversation(new_chat, provider):
    provider.reply(Reasoning("Hm."), "Look. ", Call("click", {"x": 1}))
    provider.reply("Done.")
    chat = await new_chat({"name": "click"})
    first = await (await chat.page(click=OK)).send("go", image=PIXEL)
    page = await chat.page(click=OK)

    for _ in range(2):
        seen = await page.rejoin()
        assert (seen.text, seen.reasoning, seen.calls) == (first.text, first.reasoning, first.calls)
        assert [message["role"] for message in seen.messages] == [m["role"] for m in first.messages]
        assert (seen.messages[0]["content"], seen.ran) == (first.messages[0]["content"], [])

    assert (await page.send("more")).error is None
    assert provider.requests[-1].texts("user") == ["go", "more"]


async def test_a_continuation_sends_no_snapshot_and_the_end_has_the_usage(new_chat, provider):
    provider.reply("Look.", Call("click"))
    provider.reply("Done.")
    seen = await (await (await new_chat({"name": "click"})).page(click=OK)).send("go")
    assert [event["type"] for event in seen.responses[1]] == [
        *("RUN_STARTED", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "RUN_FINISHED")
    ]
    assert seen.responses[1][-1]["usage"][0]["totalTokens"] == 30


async def test_a_fork_follows_its_pages_tools(new_chat, provider):
    chat = await new_chat()
    await (await chat.page()).send("one", tools=[tool("a")])
    source, chat.id = chat.id, (await chat.post("/fork"))["id"]
    chat.path = chat.path.replace(source, chat.id)
    await (await chat.page()).send("two", tools=[tool("b")])
    assert provider.requests[-1].tools == ["host__b"]
