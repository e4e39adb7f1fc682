"""What a sandboxed process can make the gateway hold for it."""

import asyncio
import socket
from types import SimpleNamespace

import aiohttp
import pytest
from acp import schema
from aiohttp import web

from tests.support.waiting import PATIENCE
from turngate.drivers.acp import calls
from turngate.drivers.acp.tool_server import ToolServer
from turngate.drivers.proxy import local_server


async def test_open_requests_share_one_limit_on_their_bodies(monkeypatch):
    monkeypatch.setattr(local_server, "MAX_BODY_BYTES", 1000)
    entered, finish = asyncio.Event(), asyncio.Event()

    async def hold(request, body):
        entered.set()
        await finish.wait()
        return web.Response(body=body)

    server, listener = local_server.LocalServer({"hold": hold}), socket.create_server(("127.0.0.1", 0))
    await server.serve(listener)
    async with asyncio.timeout(PATIENCE), aiohttp.ClientSession() as http:

        async def post(size):
            async with http.post(
                f"http://127.0.0.1:{listener.getsockname()[1]}/hold", data=b"x" * size
            ) as reply:
                return len(await reply.read()) if reply.ok else -reply.status

        first = asyncio.create_task(post(600))
        await entered.wait()
        assert await post(600) == -429
        finish.set()
        assert (await first, await post(1001), await post(1000)) == (600, -413, 1000)
    server.close()


@pytest.fixture
def turn_calls(monkeypatch):
    monkeypatch.setattr(calls, "MAX_HELD_BYTES", 10_000)
    monkeypatch.setattr(calls, "MAX_CALLS", 20)
    process = SimpleNamespace(builtins=True, tools=ToolServer(), session_cwd="/work")
    return calls.AcpCalls(process, lambda event: None)


def large_call(number, status):
    fields = {"toolCallId": str(number), "title": "Edit", "status": status, "rawInput": "x" * 4000}
    return schema.ToolCallStart.model_validate({"sessionUpdate": "tool_call", **fields})


def test_only_open_calls_count_towards_the_bytes_that_are_held(turn_calls):
    for number in range(10):
        for status in ("pending", "in_progress", "in_progress", "completed"):
            turn_calls.on_update(large_call(number, status))
    for number in range(3):
        assert turn_calls.passed_limit is None
        turn_calls.on_update(large_call(number, "pending"))
    assert "over 10000 bytes" in turn_calls.passed_limit


@pytest.mark.parametrize("kind", ["plan", "permission"])
def test_plans_and_permission_requests_are_counted(turn_calls, kind):
    asked = schema.RequestPermissionRequest(
        session_id="s", tool_call=schema.ToolCallUpdate(tool_call_id="the same"), options=[]
    )
    for number in range(21):
        assert turn_calls.passed_limit is None
        if kind == "plan":
            turn_calls.on_plan(schema.AgentPlanUpdate(session_update="plan", entries=[]))
        else:
            turn_calls.on_permission(number, asked)
    assert "more than 20" in turn_calls.passed_limit
