"""`Client(app=…)`."""

import asyncio
from contextlib import aclosing

import httpx
import pytest
from fastapi import FastAPI

from tests.support.waiting import until
from turngate import Settings, create_app, testing
from turngate.client import Client, TurngateError


async def test_streams_arrive_live_and_are_closed_when_left():
    script = [["One ", "two ", testing.call("look")], ["word "] * 500]
    settings = Settings(root_path="/agents", auth={"allowed_hosts": ["shop.example"]})
    async with testing.gateway(script, settings=settings) as gateway:
        client, streams = gateway.client, gateway.app.state.gateway.registry.resident
        session = await client.create_session(tools=[{"name": "look", "executor": "server"}])
        text = ""
        async with aclosing(client.requests()) as requests:
            async for event in session.stream("go"):
                text += event.text
                if event.method == "item/tool_request":
                    assert text == "One two "
                    await session.answer((await anext(requests)).request_id, "seen")
        assert text == "One two " + "word " * 500
        await until(lambda: not streams[session.id].feed.subscriptions)

        events = session.events(after=0)
        await anext(events)
        await session.delete()
        assert [event.method async for event in events][-1] == "session/deleted"
        with pytest.raises(TurngateError) as caught:
            await anext(session.events())
        assert caught.value.kind == "not_found"
        quiet = asyncio.ensure_future(anext((await client.create_session()).events()))
    with pytest.raises(TurngateError, match=r"not running|shutting down"):
        await quiet


async def test_only_a_client_with_no_key_argument_is_the_operator():
    async with testing.gateway() as gateway:
        session = await gateway.client.create_session(owner="ann")
        bob = (await gateway.client.mint_token("bob")).token
        for key, kind in ((None, "unauthenticated"), ("", "unauthenticated"), (bob, "not_found")):
            with pytest.raises(TurngateError) as caught:
                await Client(app=gateway.app, key=key).session(session.id).info()
            assert caught.value.kind == kind
        async with httpx.AsyncClient(transport=httpx.ASGITransport(gateway.app)) as outsider:
            reply = await outsider.get("http://localhost/v1/sessions", headers={"turngate.operator": "1"})
        assert reply.status_code == 401
        with pytest.raises(RuntimeError, match="gateway's event loop"):
            await asyncio.to_thread(asyncio.run, session.info())


async def test_mistakes_are_named():
    with pytest.raises(TypeError, match="not an app that mounts it"):
        Client(app=FastAPI())
    with pytest.raises(TurngateError, match=r"enter turngate.running"):
        await Client(app=create_app(Settings())).create_session()
