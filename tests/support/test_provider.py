"""The scripted model server refuses what a real provider would, or other tests could not fail."""

import asyncio
import http.client
import json

import httpx
import pytest

from tests.support.provider import DEFAULT_ANSWER, Bulk, Call, Cut, Gate, HttpError, Provider
from tests.support.waiting import until

USER = {"role": "user", "content": "hi"}
PATHS = ["/chat/completions", "/messages"]


def calls(path, *ids):
    if path == "/messages":
        return {"role": "assistant", "content": [{"type": "tool_use", "id": each} for each in ids]}
    return {"role": "assistant", "tool_calls": [{"id": each} for each in ids]}


def result(path, call_id):
    if path == "/messages":
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "ok"}]}
    return {"role": "tool", "tool_call_id": call_id, "content": "ok"}


def body(*messages):
    return {"model": "scripted", "stream": True, "max_tokens": 9, "messages": list(messages)}


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def client(provider):
    async with httpx.AsyncClient(base_url=provider.url, verify=False, trust_env=False, timeout=60) as client:
        yield client


@pytest.mark.parametrize("path", PATHS)
async def test_each_call_needs_exactly_one_result_right_after_it(provider, client, path):
    asked, a, b = calls(path, "a", "b"), result(path, "a"), result(path, "b")
    assert DEFAULT_ANSWER in (await client.post(path, json=body(USER, asked, b, a, USER))).text
    assert (provider.violations, provider.requests[0].results) == ([], ["ok", "ok"])
    for broken in (
        [asked],
        [asked, a],
        [asked, a, a, b],
        [asked, a, USER, b],
        [a],
        [calls(path, "a", "a"), a, a],
    ):
        provider.reset()
        assert (await client.post(path, json=body(USER, *broken))).status_code == 400
        assert provider.violations


@pytest.mark.parametrize("path", PATHS)
async def test_replies_are_served_in_order(provider, client, path):
    provider.reply("elsewhere", when="another conversation")
    provider.reply(HttpError(429, "slow down", {"Retry-After": "3"}))
    provider.reply(Bulk(5000), Call("clock"))
    provider.reply("partial", Cut())
    assert (await client.post(path, json=body(USER))).headers["retry-after"] == "3"
    stream = (await client.post(path, json=body(USER))).text
    assert stream.index("...4999 ") < stream.index("clock")
    with pytest.raises(httpx.RemoteProtocolError):
        await client.post(path, json=body(USER))


async def test_a_gate_holds_the_stream_and_a_hang_up_is_noticed(provider, client):
    gate = Gate()
    provider.respond = lambda request: ["before", gate, "after"]
    first = asyncio.create_task(client.post(PATHS[0], json=body(USER)))
    await gate.reached()
    second = asyncio.create_task(client.post(PATHS[0], json=body(USER)))
    await gate.reached(2)
    first.cancel()
    await until(lambda: provider.requests[0].abandoned)
    assert not second.done()
    gate.open()
    assert "after" in (await second).text


async def test_a_key_can_be_required(provider, client):
    provider.key = "right"
    assert (await client.get("/models")).status_code == 401
    assert (
        await client.post("/messages", json=body(USER), headers={"x-api-key": "wrong"})
    ).status_code == 401
    listing = await client.get("/models", headers={"Authorization": "Bearer right"})
    assert listing.json()["data"][0]["id"] == "scripted"


def test_a_request_that_was_sent_already_takes_no_later_reply(provider):
    for _ in range(20):
        early = http.client.HTTPConnection(provider.url.split("/")[2])
        early.request("POST", "/v1/chat/completions", json.dumps(body(USER)))
        provider.reply(HttpError(418))
        assert early.getresponse().status == 200
        early.close()
        provider.reset()
