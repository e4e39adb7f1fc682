"""Decisions and approval settings, through the Python client."""

import asyncio

import pytest

from tests.client.test_server_tools import serving
from tests.support.waiting import until
from turngate.client import ServerTools, TurngateError


async def test_a_tool_that_always_asks_runs_the_edit_and_asks_again(client):
    tools, paid = ServerTools(), []

    @tools.tool(approval="always")
    async def pay(euros: int):
        paid.append(euros)

    session = await client.create_session(tools=tools.declarations)

    async def pending():
        return (await session.info()).pending

    async with serving(tools, client):
        for decision, edit in (("allow_always", {"euros": 5}), ("deny", None)):
            turn = asyncio.create_task(session.ask('/call pay {"euros": 500}'))
            (request,) = await until(pending)
            with pytest.raises(TurngateError, match="/euros"):
                await session.decide(request.request_id, "allow_once", args={"euros": "few"})
            await session.decide(request.request_id, decision, args=edit, reason="Too dear")
            assert "Too dear" in (await turn).text
    assert (paid, (await session.info()).allowed_tools) == ([5], [])


async def test_a_tools_own_timeout_ends_its_call(client):
    tools = ServerTools()

    @tools.tool(capability="read", timeout=0.2)
    async def wait():
        await asyncio.Event().wait()

    session = await client.create_session(tools=tools.declarations)
    assert "timed out after 0.2 seconds" in (await session.ask("/call wait {}")).text
    async with serving(tools, client):
        assert "0.2 seconds" in (await session.ask("/call wait {}")).text
