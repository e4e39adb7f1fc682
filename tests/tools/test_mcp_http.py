"""What each failure of an HTTP server means for a call, and what never leaves the gateway."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.support.mcp_server import HttpMcpServer
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.tools.rig import ANN, tool
from turngate.sessions.toolsets import ToolContext, ToolsetError
from turngate.tools.mcp import connection, toolset

SECRET = "secret-of-the-server"
EVENTS = {"Content-Type": "text/event-stream"}


class Scripted:
    """A server of the revision 2025-06-18. `handlers` replaces its answer to a method."""

    def __init__(self):
        self.handlers = {}
        self.requests = []
        self.session = "1"

    def count(self, method):
        return [name for name, _ in self.requests].count(method)

    async def handle(self, request):
        message = await request.json() if request.method == "POST" else {"method": request.method}
        self.requests.append((message["method"], request))
        if handler := self.handlers.get(message["method"]):
            return await handler(request, message)
        if request.headers.get("Mcp-Session-Id", self.session) != self.session:
            return web.Response(status=404)
        if "id" not in message:
            return web.Response(status=202 if request.method == "POST" else 405)
        about = {"name": "scripted", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about},
            "tools/list": {"tools": [tool("act")]},
            "tools/call": {"content": [{"type": "text", "text": "ok"}]},
        }.get(message["method"])
        if result is None:
            return web.Response(status=500)
        response = web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})
        response.headers["Mcp-Session-Id"] = self.session
        response.set_cookie("who", request.headers.get("X-User", "anyone"))
        return response


@pytest.fixture
async def server():
    server, port = Scripted(), free_port()
    runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    server.url = f"http://127.0.0.1:{port}/mcp"
    yield server
    await runner.cleanup()


def respond(**response):
    async def handler(request, message):
        return web.Response(**response)

    return handler


def endless(chunk, headers):
    async def handler(request, message):
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        try:
            for _ in range(20_000):
                await response.write(chunk)
                await asyncio.sleep(0)
        except ConnectionError:
            pass
        return response

    return handler


async def hang_up(request, message):
    request.transport.abort()
    return web.Response()


async def quote_the_key(request, message):
    error = {"code": -32001, "message": f"{request.headers['Authorization'].split()[1]} has expired"}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], "error": error})


@pytest.mark.parametrize(
    ("handler", "may_have_run"),
    [
        (respond(status=401), False),
        (respond(status=404), False),
        (respond(status=429), False),
        (respond(status=502), True),
        (respond(status=202), True),
        (respond(text="<html>", content_type="text/html"), True),
        (respond(text="{", content_type="application/json"), True),
        (respond(text="", headers=EVENTS), True),
        (respond(text="id: 1\nretry: 1\ndata:\n\n", headers=EVENTS), True),
        (respond(body=b"x", headers={"Content-Encoding": "gzip"}), True),
        (hang_up, True),
        (endless(b" " * 65536, {"Content-Type": "application/json"}), True),
        (endless(b"data: " + b"x" * 65536 + b"\n", EVENTS), True),
        (endless(b": babble\n\n" * 100, EVENTS), True),
    ],
)
async def test_a_call_that_fails_is_sent_once(new_rig, server, handler, may_have_run):
    rig = new_rig(url=server.url)
    server.handlers["tools/call"] = handler
    with pytest.raises(ToolsetError) as raised:
        await rig.call()
    assert raised.value.may_have_run == may_have_run
    assert server.count("tools/call") == 1
    server.handlers.clear()
    await until(rig.names)
    assert (await rig.call()).content == "ok"


async def test_a_restart_is_noticed_before_the_call(new_rig, server, monkeypatch):
    rig = new_rig(url=server.url)
    await rig.names()
    server.session = "2"
    monkeypatch.setattr(connection, "LIST_MAX_AGE", 0)
    assert (await rig.call()).content == "ok"
    assert server.count("tools/call") == 1


async def test_a_server_that_was_down_comes_back(new_rig, tmp_path, caplog):
    port = free_port()
    rig = new_rig(url=f"http://127.0.0.1:{port}/mcp?key={SECRET}")
    assert await rig.names() == []
    assert "it cannot be reached (Connection refused)" in caplog.text and SECRET not in caplog.text
    with HttpMcpServer(tmp_path / "record", port):
        assert await until(rig.names) == ["s_pay", "s_look"]
    with pytest.raises(ToolsetError) as raised:
        await rig.call("pay")
    assert not raised.value.may_have_run


async def test_a_stream_that_the_server_keeps_ending_is_not_reopened_for_ever(new_rig, server, caplog):
    server.handlers["GET"] = respond(text="retry: 0\ndata:\n\n", headers=EVENTS)
    await new_rig(url=server.url).names()
    await until(lambda: "it sent more than 10000 lines" in caplog.text)
    assert server.count("GET") < 500


async def test_header_values_are_in_no_error_and_no_log(new_rig, server, caplog):
    settings = {"url": server.url, "headers": {"Authorization": f"Bearer {SECRET}"}}
    server.handlers["tools/call"] = quote_the_key
    assert (await new_rig(**settings).call()).content == "[key] has expired"
    server.handlers["tools/list"] = quote_the_key
    assert await new_rig(**settings).names() == []
    assert "[key] has expired" in caplog.text and SECRET not in caplog.text


async def test_headers_follow_no_redirect_to_another_origin(new_rig, server):
    elsewhere = server.url.replace("127.0.0.1", "localhost")
    server.handlers["initialize"] = respond(status=307, headers={"Location": elsewhere})
    assert await new_rig(url=server.url, headers={"X-Key": SECRET}).names() == []
    assert {request.url.host for _, request in server.requests} == {"127.0.0.1"}


async def test_users_share_no_cookie_and_old_connections_are_closed(new_rig, server, monkeypatch):
    monkeypatch.setattr(toolset, "MAX_CONNECTIONS", 2)
    rig = new_rig(url=server.url, headers={"X-User": "{{user}}"})
    for user in ("ann", "bob", "cy"):
        assert await rig.names(ToolContext(user, {})) == ["s_act"]
    sent = {(request.headers["X-User"], request.cookies.get("who")) for _, request in server.requests}
    assert sent == {(user, cookie) for user in ("ann", "bob", "cy") for cookie in (None, user)}
    await until(lambda: server.count("DELETE") == 1)
    assert rig.toolset.tools(ANN) is None


async def test_an_idle_connection_is_closed_and_opened_again(new_rig, server, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_TIMEOUT", 0.05)
    rig = new_rig(url=server.url)
    await rig.names()
    await until(lambda: server.count("DELETE"))
    monkeypatch.setattr(connection, "IDLE_TIMEOUT", 600)
    assert (await rig.call()).content == "ok"


async def test_the_proxy_variables_apply_except_on_loopback(new_rig, server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/mcp"))
    assert await new_rig(url="http://crm.invalid/mcp").names() == ["s_act"]
    assert {request.raw_path for _, request in server.requests} == {"http://crm.invalid/mcp"}
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    assert await new_rig(url=server.url).names() == ["s_act"]


@pytest.mark.parametrize("newline", [None, "\n", "\r\n", "\r"])
async def test_a_message_of_too_many_values_is_not_decoded(new_rig, server, newline):
    async def many(request, message):
        result = {"content": [], "structuredContent": {"a": [0] * message["params"]["arguments"]["count"]}}
        text = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        if newline is None:
            return web.Response(text=text, content_type="application/json")
        lines = [
            ': a comment with a "',
            "",
            'id: "',
            *(f"data: {half}" for half in text.partition("[0")),
            "",
            "",
        ]
        return web.Response(text=newline.join(lines), headers=EVENTS)

    server.handlers["tools/call"] = many
    rig = new_rig(url=server.url)
    assert (await rig.call(count=200_000)).content.startswith('{"a":[0,')
    with pytest.raises(ToolsetError) as raised:
        await rig.call(count=300_000)
    assert raised.value.may_have_run


async def test_a_flood_of_values_closes_the_connection(new_rig, server):
    note = {"jsonrpc": "2.0", "method": "notifications/other", "params": {"a": [0] * 200_000}}
    server.handlers["tools/call"] = endless(f"data: {json.dumps(note)}\n\n".encode(), EVENTS)
    with pytest.raises(ToolsetError, match="more than 5000000 JSON values"):
        await new_rig(url=server.url).call()
