"""Bad input gets an error that names it, and the socket and the session live on."""

import json

import pytest

from tests.support.chat import Problem

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
REQUEST = {"requestId": "req_1"}

MISTAKES = [
    ("turn/start", {"inptu": "hi"}, "invalid_request", "inptu"),
    ("turn/start", {}, "invalid_request", "input"),
    ("turn/start", {"input": " \n"}, "invalid_request", "input"),
    ("turn/start", {"input": 7}, "invalid_request", "input"),
    ("turn/start", {"input": [{"type": "audio"}]}, "invalid_request", "audio"),
    ("turn/start", {"input": "hi", "ifBusy": "wait"}, "invalid_request", "ifBusy"),
    ("turn/start", {"input": "hi", "if_busy": "queue"}, "invalid_request", "if_busy"),
    ("turn/start", {"input": "hi", "wait": "yes"}, "invalid_request", "wait"),
    ("turn/start", {"input": "x" * (MAX_MESSAGE_BYTES - 2000)}, "too_large", "input"),
    ("turn/steer", {"input": ""}, "invalid_request", "input"),
    ("turn/interrupt", {"turnId": 1}, "invalid_request", "turnId"),
    ("tool/claim", REQUEST, "invalid_request", "claimKey"),
    ("tool/respond", REQUEST | {"content": {"rows": 1}}, "invalid_request", "content"),
    ("permission/respond", REQUEST | {"decision": "yes"}, "invalid_request", "decision"),
    ("session/model/set", {"model": "nowhere/big"}, "unknown_model", "nowhere"),
    ("session/tools/set", {"tools": {"name": "a"}}, "invalid_request", "tools"),
    ("session/tools/set", {"tools": [{"name": "shell"}]}, "invalid_tools", "shell"),
    ("session/tools/set", {"tools": [{"name": "twin"}, {"name": "twin"}]}, "invalid_tools", "twin"),
    ("session/tools/set", {"tools": [{"name": "a", "schema": {}}]}, "invalid_tools", "schema"),
    ("session/tools/set", {"tools": [{"name": "a", "parameters": []}]}, "invalid_tools", "parameters"),
    ("session/reset", {"hard": True}, "invalid_request", "hard"),
]


async def test_each_mistake_is_named_and_changes_nothing(chat, door):
    before = await chat.get()
    for method, params, kind, named in MISTAKES:
        error = await door.refused(method, **params)
        assert (error.kind, named in error.message) == (kind, True), (method, error.message)
    assert await chat.get() == before
    assert (await door.call("turn/start", input="hi", wait=True))["stopReason"] == "completed"


async def test_a_refused_answer_leaves_the_request_open(chat, door, provider):
    request = await chat.ask("click")
    named = {"requestId": request["requestId"]}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,!"}}
    for content in (None, [image], "x" * (MAX_MESSAGE_BYTES - 500)):
        await door.refused("tool/respond", **named, content=content)
    await door.call("tool/respond", **named, content="ok")
    await chat.ended(request["turnId"])
    assert provider.requests[1].results == ["ok"]


@pytest.mark.parametrize(
    ("body", "kind", "named"),
    [
        ({"cwd": "/"}, "invalid_request", "cwd"),
        ({"builtins": True}, "invalid_request", "builtins"),
        ({"agent": "ghost"}, "invalid_request", "ghost"),
        ({"runtime": "ghost"}, "invalid_request", "ghost"),
        ({"model": "ghost/big"}, "unknown_model", "ghost"),
        ({"tools": [{"description": "no name"}]}, "invalid_tools", "name"),
    ],
)
async def test_a_session_that_cannot_be_made_is_not_made(gateway, body, kind, named):
    problem = Problem(await gateway.request("POST", "/v1/sessions", body | {"owner": "nobody"}))
    assert (problem.status, problem.kind, named in problem.message) == (422, kind, True)
    assert (await gateway.get("/v1/sessions?owner=nobody"))["sessions"] == []


async def test_a_body_that_is_not_a_json_object(gateway, chat):
    for content, status, named in [
        (b'{"input": "hi"', 400, "JSON"),
        (b"input=hi", 400, "JSON"),
        (b"", 422, "input"),
        (b'["hi"]', 422, "body"),
        (b'{"input":' + b"[" * 200 + b"]" * 200 + b"}", 413, "128"),
        (b" " * (MAX_MESSAGE_BYTES + 1), 413, str(MAX_MESSAGE_BYTES)),
    ]:
        problem = Problem(await gateway.request("POST", chat.path + "/turns", content=content))
        assert (problem.status, named in problem.message) == (status, True), problem.message
    assert await chat.events() == []


async def test_a_message_that_is_not_a_request_gets_the_standard_code(chat):
    tab = await chat.tab()
    ping = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
    for message, reply_id, code, named in [
        ("{not json", None, -32700, "JSON"),
        (b"\x00binary", None, -32600, "binary"),
        ("42", None, -32600, "jsonrpc"),
        (json.dumps({"id": "p", "method": "ping"}), "p", -32600, "jsonrpc"),
        (json.dumps(ping | {"method": "turn/strat"}), "p", -32601, "turn/strat"),
        (json.dumps(ping | {"params": [1]}), "p", -32602, "params"),
        (json.dumps(ping | {"params": {"sessionId": "another"}}), "p", -32602, "sessionId"),
    ]:
        reply = await tab.send_raw(message)
        assert (reply["id"], reply["error"]["code"]) == (reply_id, code)
        assert named in reply["error"]["message"]
    assert await tab.call("ping", sessionId=chat.id) == {}


async def test_a_message_over_the_cap_closes_with_1009_and_the_turn_goes_on(chat):
    turn_id, gate = await chat.hold()
    tab = await chat.tab()
    await tab.connection.send("x" * (MAX_MESSAGE_BYTES + 1))
    assert await tab.closed() == 1009
    gate.open()
    assert (await chat.ended(turn_id))["stopReason"] == "completed"
