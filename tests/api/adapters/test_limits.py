"""Quotas, tokens, timeouts and shutdowns. However a response ends, the client can tell how."""

import asyncio
import time
from functools import partial

import pytest

from tests.support.gateway import KEY, provider_config
from tests.support.provider import Call, Gate
from tests.support.waiting import until
from turngate.access.admission import BULK_RATE


@pytest.fixture(params=["ag-ui", "ai-7"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def limits():
    return {"sockets_per_user": 2, "turns_per_minute": 2, "heartbeat": 0.1, "tool_timeout": 5}


async def held(chat, provider):
    """The outcome of a message whose answer has begun and will not end."""
    provider.reply("So far", Gate())
    page = await chat.page()
    sending = page.send("go")
    await page.shows(lambda seen: seen.text)
    return sending


async def test_a_request_over_sockets_per_user_starts_no_turn(new_chat):
    chat = await new_chat()
    page = await chat.page()
    socket = partial(chat.gateway.socket, chat.id, token=chat.token)
    async with socket(), socket():
        assert "sockets_per_user" in (await page.send("go")).error
    assert await chat.logged("turn/accepted") == []


async def test_turns_per_minute_counts_messages_and_not_continuations(new_chat, provider):
    provider.reply(Call("click"), Call("click"))
    chat = await new_chat({"name": "click"})
    page = await chat.page(click={"output": "ok"})
    assert [(await page.send(text)).error for text in ("one", "two")] == [None, None]
    assert "turns_per_minute" in (await page.send("three")).error


async def test_a_result_that_comes_too_late_is_dropped(new_chat, provider):
    provider.reply(Call("click"))
    provider.reply("Unsure.")
    chat = await new_chat({"name": "click"})
    page = await chat.page(click=None)
    await page.send("go")
    await until(chat.endings)
    seen = await page.answer({"output": "ok"})
    assert (seen.text, seen.error) == ("Unsure.", None)
    assert "may have run" in provider.requests[-1].results[0]


async def test_a_quiet_response_has_heartbeats(new_chat, provider, kind):
    chat = await new_chat()
    provider.reply(Gate())
    await chat.gateway.turn(chat.id, "go", wait=False)
    body = {"threadId": "t", "runId": "r", "messages": []}
    method, path = ("POST", "/agui") if kind == "ag-ui" else ("GET", "/chat/any/stream")
    async with (
        chat.gateway.client() as client,
        client.stream(method, chat.path + path, json=body) as response,
    ):
        beats, lines = 0, response.aiter_lines()
        while beats < 3:
            beats += await anext(lines) == ": heartbeat"


async def test_an_expired_token_ends_the_response_with_an_error(new_chat, provider):
    chat = await new_chat(token={"expiresIn": 3})
    provider.reply(Gate())
    assert "expired" in (await (await chat.page()).send("go")).error


async def test_a_revoked_token_ends_the_response_with_an_error(new_chat, provider):
    chat = await new_chat()
    sending = await held(chat, provider)
    owner = (await chat.gateway.get(chat.path))["owner"]
    await chat.gateway.ok("DELETE", "/v1/tokens", params={"user": owner})
    assert "revoked" in (await sending).error


async def test_a_gateway_that_stops_ends_the_response_with_an_error(new_chat, provider, start_gateway):
    config = provider_config(provider) | {"auth": {"api_keys": [KEY]}, "limits": {"drain_timeout": 0.1}}
    chat = await new_chat(gateway=start_gateway(config))
    sending = await held(chat, provider)
    await asyncio.to_thread(chat.gateway.stop)
    assert "restart" in (await sending).error


async def test_another_users_session_does_not_exist(new_chat):
    chat = await new_chat()
    chat.token = await chat.gateway.token("someone-else")
    page = await chat.page()
    assert "not_found" in (await page.rejoin()).error
    assert "not_found" in (await page.send("go")).error


async def test_a_users_loads_of_a_large_conversation_are_spaced_apart(start_gateway, provider):
    gateway = start_gateway(provider_config(provider) | {"auth": {"api_keys": [KEY]}})
    count, size, token = 8, 4 * 2**20, await gateway.token("ann")
    session_id = (await gateway.create(token=token))["id"]
    await gateway.turn(session_id, "x" * size, token=token)
    body = {"threadId": "t", "runId": "r", "messages": []}
    async with gateway.client(token) as client:
        began = time.monotonic()
        loads = (client.post(f"/v1/sessions/{session_id}/agui", json=body) for _ in range(count))
        assert all(len(reply.content) > size for reply in await asyncio.gather(*loads))
        assert time.monotonic() - began > count * size / BULK_RATE
