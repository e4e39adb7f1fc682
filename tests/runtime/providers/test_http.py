"""The connection to a provider."""

import json

import httpx

from tests.support.provider import Cut, Gate, Provider
from tests.support.waiting import PATIENCE
from turngate.runtime.providers import openai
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
        closed = await client.stream(url, {}, body, PATIENCE, openai.Reader(reply), slow_client)
        await client.close()
    assert (closed, reply.text) == (False, "first last")
