"""What `turngate serve` does with connections that send too little or too much, and with Ctrl-C."""

import asyncio
import contextlib
import json
import signal

import pytest

from tests.support.gateway import Gateway, provider_config
from tests.support.provider import Gate
from tests.support.waiting import PATIENCE, until


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    limits = {"stall_timeout": 2, "heartbeat": 0.5}
    with Gateway(tmp_path_factory.mktemp("gateway"), {"limits": limits}) as gateway:
        yield gateway


async def reply_to(gateway, data):
    """All that comes back before the gateway closes the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    with contextlib.closing(writer):
        writer.write(data)
        return await asyncio.wait_for(reader.read(), PATIENCE)


async def test_unended_headers_and_unanswered_pings_lose_their_connection_and_open_streams_stay(gateway):
    session = await gateway.create()
    async with (
        gateway.socket(session["id"]) as socket,
        gateway.sse(f"/v1/sessions/{session['id']}/events") as stream,
    ):
        unfinished = (b"", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n")
        upgrade = (
            f"GET /v1/sessions/{session['id']}/ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            f"Sec-WebSocket-Version: 13\r\nAuthorization: Bearer {gateway.key}\r\n\r\n"
        ).encode()
        *replies, mute = await asyncio.gather(*(reply_to(gateway, data) for data in (*unfinished, upgrade)))
        assert replies == [b"", b""]
        assert mute.endswith((1011).to_bytes(2) + b"keepalive ping timeout")
        await socket.call("turn/start", input="still here")
        assert (await anext(stream))["method"] == "turn/accepted"


@pytest.mark.parametrize("size", [66_000, 200_000, 5_000_000])
@pytest.mark.parametrize("end", [b"", b"\r\n\r\n"], ids=["unfinished", "finished"])
async def test_headers_past_their_size_get_431(gateway, size, end):
    reply = await reply_to(
        gateway, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"x" * size + end
    )
    assert reply.startswith(b"HTTP/1.1 431") and reply.endswith(b"over 65536 bytes.\n")


async def test_a_request_that_is_not_http_gets_400(gateway):
    assert (await reply_to(gateway, b"hello\r\n\r\n")).startswith(b"HTTP/1.1 400")


async def test_anonymous_connections_give_way_to_newer_ones_and_never_push_out_a_caller(start_gateway):
    open_files, extra = 200, 150
    gateway = start_gateway(prelude=f"from resource import *; setrlimit(RLIMIT_NOFILE, [{open_files}] * 2)")
    session_id = (await gateway.create())["id"]
    async with gateway.socket(session_id) as socket, contextlib.AsyncExitStack() as stack:
        readers = []
        for _ in range(open_files // 2 + extra):
            reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
            stack.callback(writer.close)
            writer.write(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            await reader.readuntil(b"}")
            readers.append(reader)
        await until(lambda: all(reader.at_eof() for reader in readers[:extra]))
        assert not any(reader.at_eof() for reader in readers[extra:])
        assert (await gateway.turn(session_id, "hello"))["text"] == "hello"
        await socket.next("turn/completed")


async def test_requests_sent_faster_than_they_are_served_are_all_answered_in_order(gateway):
    session, count = await gateway.create(), 3000
    async with gateway.socket(session["id"]) as socket:
        for number in range(count):
            request = {"jsonrpc": "2.0", "id": number, "method": "ping"}
            await socket.connection.send(json.dumps(request) + " " * 1000)
        await socket.wait(lambda: len(socket.replies) == count)
    assert [reply["id"] for reply in socket.replies if "result" in reply] == list(range(count))


async def test_text_that_is_not_utf_8_closes_the_socket_and_logs_no_traceback(gateway):
    async with gateway.socket((await gateway.create())["id"]) as socket:
        await socket.connection.send(b"\xff\xfe", text=True)
        assert await socket.closed() == 1007
    assert "Traceback" not in gateway.log


async def test_ctrl_c_says_what_it_waits_for_and_a_second_one_ends_the_wait(start_gateway, provider):
    gateway = start_gateway({**provider_config(provider), "limits": {"drain_timeout": 3600}})
    provider.reply("begun", Gate())
    async with gateway.socket((await gateway.create(ephemeral=True))["id"]) as socket:
        await socket.call("turn/start", input="go")
        await socket.next("item/token")
        gateway.process.send_signal(signal.SIGINT)
        await until(lambda: "press Ctrl-C again" in gateway.log)
        gateway.process.send_signal(signal.SIGINT)
        assert (await socket.next("turn/completed"))["retryable"]
        assert await socket.closed() == 1012


async def test_a_request_that_outlasts_the_stop_gets_503_and_logs_no_traceback(start_gateway):
    gateway = start_gateway()
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    with contextlib.closing(writer):
        head = f"POST /v1/sessions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {gateway.key}\r\n"
        writer.write(f"{head}Content-Length: 100\r\nExpect: 100-continue\r\n\r\n".encode())
        await reader.readuntil(b"100 Continue\r\n\r\n")
        gateway.process.terminate()
        reply = await asyncio.wait_for(reader.read(), PATIENCE)
    assert reply.startswith(b"HTTP/1.1 503") and b"stopped before it could answer" in reply
    assert gateway.stop() == 0 and "Traceback" not in gateway.log
