"""The connection to a provider."""

import json

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.provider import Cut, Gate, Provider
from tests.support.waiting import PATIENCE
from turngate.runtime.providers.apis import openai
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.http import HttpClient
from turngate.runtime.providers.response import ResponseBuilder


async def test_text_that_came_before_a_break_is_kept_although_the_client_was_slow():
    gate, reply, client = Gate(), ResponseBuilder(lambda event: None), HttpClient()

    async def slow_client():
        """Lets the provider finish and hang up, which it has done once it answers something else."""
        gate.open()
        async with httpx.AsyncClient(trust_env=False, timeout=PATIENCE) as other:
            await other.get(f"{provider.url}/models")

    with Provider() as provider:
        provider.reply("first ", gate, "last", Cut())
        body = json.dumps({"model": "m", "messages": [], "stream": True}).encode()
        url = f"{provider.url}/chat/completions"
        closed = await client.stream(url, {}, [body], PATIENCE, openai.Reader(reply), slow_client)
        await client.close()
    assert (closed, reply.text) == (False, "first last")


@pytest.mark.parametrize("hang_up", ["close", "abort"])
async def test_a_request_is_resent_only_if_its_connection_was_a_kept_one(hang_up):
    answers, bodies, client = [False, True, False, True, False, False], [], HttpClient()

    async def serve(request):
        bodies.append(await request.read())
        if not answers.pop(0):
            getattr(request.transport, hang_up)()
        return web.Response(text="ok")

    async with RawTestServer(serve) as server:
        url = str(server.make_url("/"))
        with pytest.raises(ProviderError, match="without an HTTP answer"):
            await client.fetch(url, {}, PATIENCE, b"new")
        assert await client.fetch(url, {}, PATIENCE, b"opens") == (200, b"ok")
        assert await client.fetch(url, {}, PATIENCE, b"resent") == (200, b"ok")
        with pytest.raises(ProviderError, match="without an HTTP answer"):
            await client.fetch(url, {}, PATIENCE, b"lost")
        await client.close()
    assert bodies == [b"new", b"opens", b"resent", b"resent", b"lost", b"lost"]
