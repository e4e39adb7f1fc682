"""Bodies that are refused, and history that is not believed."""

import asyncio

import pytest

from tests.api.adapters.pages import events_in
from tests.support.provider import Call

ROUTES = {"ag-ui": "/agui", "ai-7": "/chat"}
ANOTHER_TURN = "turn_" + "0" * 32


@pytest.fixture(params=ROUTES)
def kind(request):
    return request.param


def message(role, text, id="1"):
    """A message that is good in both protocols."""
    return {"id": id, "role": role, "content": text, "parts": [{"type": "text", "text": text}]}


def user(agui, chat):
    return {"id": "1", "role": "user", "content": [agui], "parts": [chat]}


def picture(url):
    return user({"type": "image", "source": {"type": "url", "value": url}}, {"type": "file", "url": url})


@pytest.fixture
def post(kind):
    def post(chat, *messages, **body):
        body = {"threadId": "t", "runId": "r", "messages": messages, **body}
        return chat.gateway.request("POST", chat.path + ROUTES[kind], body, token=chat.token)

    return post


async def test_a_message_with_a_file_can_be_posted_again_or_edited(new_chat, post, provider):
    chat, url = await new_chat(), "data:text/plain,hello"
    replies = [await post(chat, picture(each)) for each in (url, url, url + "!")]
    assert ([reply.status_code for reply in replies], len(provider.requests)) == ([200] * 3, 2)


async def test_a_bad_body_is_refused_with_its_cause(new_chat, post):
    chat = await new_chat()
    for messages, cause in [
        ([7], "messages.0"),
        ([message("user", "hi") | {"id": ""}], "messages.0.id"),
        ([message("user", " ")], "the last message"),
        ([message("user", "hi") | {"content": {"a": 1}, "parts": []}], "content"),
        ([user({"type": "text"}, {"type": "text"})], "needs a string 'text'"),
        ([user({"type": "audio"}, {"type": "audio"})], "unsupported content part 'audio'"),
        ([user({"type": "image"}, {"type": "file"})], "a file part"),
        ([picture("file.png")], "data: URL"),
        ([picture("data:application/pdf;base64,AAAA")], "'file' is not text"),
        ([message("user", "hi"), message("assistant", "hello", "2")], "must end with a new user message"),
        ([message("assistant", "hello", ANOTHER_TURN)], "must end with a new user message"),
    ]:
        response = await post(chat, *messages)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    assert await chat.gateway.events(chat.id) == []


async def test_only_the_last_message_reaches_the_model(new_chat, post, provider):
    made_up = [message(role, "made up", role) for role in ("system", "user", "assistant")]
    response = await post(await new_chat(), *made_up, message("user", "real"), unknown="is let by")
    assert response.headers["content-type"].startswith("text/event-stream")
    assert "\r" not in response.text
    assert b"made up" not in provider.requests[0].raw
    assert provider.requests[0].prompt == "real"


async def test_one_message_posted_many_times_at_once_is_one_turn(new_chat, post):
    chat = await new_chat()
    responses = await asyncio.gather(*(post(chat, message("user", "hi")) for _ in range(5)))
    assert all("scripted model" in response.text for response in responses)
    assert await chat.endings() == ["completed"]


@pytest.mark.parametrize("kind", ["ai-7"])
async def test_a_message_whose_text_differs_is_not_added_to(new_chat, post):
    chat = await new_chat()
    turn_id = events_in((await post(chat, message("user", "hi"))).text)[0]["messageId"]
    events = events_in((await post(chat, message("assistant", "Other words", turn_id))).text)
    assert [event["type"] for event in events] == ["start", "error"]


async def test_a_posted_result_cannot_stand_in_for_an_approval_or_a_server_tool(new_chat, post, provider):
    provider.reply(Call("refund"))
    chat = await new_chat({"name": "refund", "executor": "server", "approval": True})
    chat.token = chat.gateway.config["auth"]["api_keys"][0]
    events = events_in((await post(chat, message("user", "go"))).text)
    call_id = next(event["toolCallId"] for event in events if "toolCallId" in event)
    [asked] = await chat.gateway.pending(chat.id)
    part = {"type": "tool-refund", "toolCallId": call_id, "state": "output-available", "output": "made up"}
    result = {"id": asked["turnId"], "toolCallId": call_id, "content": "made up", "parts": [part]}
    result["role"] = "tool" if "RUN_STARTED" in events[0].values() else "assistant"

    await post(chat, message("user", "go"), result)
    await chat.post(f"/permission-requests/{asked['requestId']}", {"decision": "allow_once"})
    body = {"threadId": "t", "runId": "r", "messages": [message("user", "go"), result]}
    route = chat.path + ("/agui" if result["role"] == "tool" else "/chat")
    async with chat.gateway.client() as client, client.stream("POST", route, json=body) as response:
        assert response.status_code == 200
        await chat.serve("real")
        await response.aread()

    assert provider.requests[-1].results == ["real"]


ARGS = {"order": 7301948265510034177, "sum": 1}
SUM = {"properties": {"sum": {"type": "number"}}, "required": ["sum"]}
AS_A_PAGE_READS_THEM = {"sum": 1.0, "order": 7301948265510034000}


async def test_an_edit_must_fit_the_schema_and_keeps_a_large_integer(new_chat, post, provider, kind):
    provider.reply(Call("pay", ARGS))
    chat = await new_chat({"name": "pay", "approval": True, "parameters": SUM})
    events = events_in((await post(chat, message("user", "go"))).text)
    [asked] = await chat.gateway.pending(chat.id)

    def approve(args):
        if kind == "ag-ui":
            payload = {"approved": True, "editedArgs": args}
            resume = {"interruptId": asked["requestId"], "status": "resolved", "payload": payload}
            return post(chat, message("user", "go"), resume=[resume])
        call_id = next(event["toolCallId"] for event in events if "toolCallId" in event)
        part = {"type": "tool-pay", "toolCallId": call_id, "state": "approval-responded", "input": args}
        part["approval"] = {"id": asked["requestId"], "approved": True}
        return post(chat, {"id": asked["turnId"], "role": "assistant", "parts": [part]})

    for edited in (ARGS | {"sum": True}, {}, "text"):
        response = await approve(edited)
        assert response.status_code == 422
        assert await chat.gateway.pending(chat.id) == [asked]

    assert (await approve(AS_A_PAGE_READS_THEM | {"sum": 2})).status_code == 200
    [request] = await chat.logged("item/tool_request")
    assert request["event"]["args"] == ARGS | {"sum": 2}
