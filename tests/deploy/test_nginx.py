"""The gateway behind real nginx, with the config that we ship."""

import asyncio
from contextlib import closing
from socket import inet_aton

import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.access.test_jwks import KeyServer, config, published, signed
from tests.packaging.installed import http
from tests.support.gateway import KEY, provider_config
from tests.support.nginx import nginx
from tests.support.ports import free_port
from tests.support.provider import Gate
from tests.support.waiting import PATIENCE, until
from turngate.client import Client

AUTH = {"auth": {"api_keys": [KEY]}}
HEADERS = {"Authorization": f"Bearer {KEY}"}
SSE = {**HEADERS, "Accept": "text/event-stream"}
READ_TIMEOUT = 5


def socket_to(proxy, session, **options):
    url = f"ws://127.0.0.1:{proxy.port}/v1/sessions/{session['id']}/ws"
    return connect(url, additional_headers=HEADERS, ping_interval=None, proxy=None, **options)


async def read_socket(socket, wanted):
    while wanted not in await socket.recv():
        pass


async def read_stream(chunks, wanted):
    seen = b""
    while wanted.encode() not in seen:
        seen += await anext(chunks)


async def test_heartbeats_keep_quiet_streams_open_and_the_first_token_is_not_held(start_gateway, provider):
    beating = start_gateway({**provider_config(provider), **AUTH, "limits": {"heartbeat": 0.25}})
    silent = start_gateway({**AUTH, "limits": {"heartbeat": 600}})
    session, control, gate = await beating.create(), await silent.create(), Gate()
    provider.reply("first-token", gate, "last-token")
    with (
        nginx([beating.url], read_timeout=READ_TIMEOUT) as proxy,
        nginx([silent.url], read_timeout=2 * READ_TIMEOUT) as control_proxy,
    ):
        async with (
            asyncio.timeout(PATIENCE),
            httpx.AsyncClient(timeout=None) as client,
            client.stream("GET", f"{proxy.url}/v1/sessions/{session['id']}/events", headers=SSE) as stream,
            socket_to(proxy, session) as socket,
            socket_to(control_proxy, control) as control_socket,
        ):
            # nginx drops the socket that has no heartbeats, by when the others have been quiet for longer.
            with pytest.raises(ConnectionClosed):
                await read_socket(control_socket, "never sent")
            await beating.turn(session["id"], "hello", wait=False)
            chunks = stream.aiter_bytes()
            await read_stream(chunks, "first-token")
            await read_socket(socket, "first-token")
            gate.open()
            await read_stream(chunks, "turn/completed")
            await read_socket(socket, "turn/completed")


async def test_a_node_that_is_down_is_passed_over_and_large_bodies_get_through(start_gateway):
    gateway = start_gateway(AUTH)
    with nginx([free_port(), gateway.url]) as proxy:
        async with Client(proxy.url, KEY, patience=0) as client:
            session = await client.create_session()
            assert (await session.ask("hello", context="x" * 2**21)).stop_reason == "completed"
        too_large = http("POST", f"{proxy.url}/v1/sessions", headers=HEADERS, content=b" " * (2**24 + 1))
        assert too_large.json()["kind"] == "too_large"
        assert "Connection refused" in proxy.log.read_text()
        assert KEY not in proxy.log.read_text()


async def test_the_consoles_own_origin_passes_through_the_proxy(start_gateway):
    gateway = start_gateway(AUTH)
    session = await gateway.create()
    with nginx([gateway.url]) as proxy:
        async with socket_to(proxy, session, origin=proxy.url) as socket:
            assert "session/attached" in await socket.recv()
        foreign = http(
            "POST", f"{proxy.url}/v1/sessions", headers={**HEADERS, "Origin": "https://other.example"}
        )
        assert foreign.status_code == 403


async def test_a_path_prefix_reaches_rest_and_sockets(start_gateway):
    gateway = start_gateway({**AUTH, "root_path": "/agents"})
    with nginx([gateway.url]) as proxy:
        async with Client(f"{proxy.url}/agents", KEY) as client:
            session = await client.create_session()
            assert "".join([event.text async for event in session.stream("a b")]) == "a b"


async def test_a_large_jwt_gets_through_as_a_header_and_as_a_subprotocol(start_gateway):
    token = signed(groups="g" * 11_000)
    assert len(token) > 15_000
    with KeyServer() as keys:
        keys.publish(published("rsa"))
        with nginx([start_gateway(config(keys)).url]) as proxy:
            async with Client(proxy.url, token) as client:
                session = await client.create_session()
            url = f"ws://127.0.0.1:{proxy.port}/v1/sessions/{session.id}/ws"
            async with connect(url, subprotocols=["turngate.v1", f"bearer.{token}"], proxy=None) as socket:
                assert "session/attached" in await socket.recv()


class NameServer(asyncio.DatagramProtocol):
    """Gives every name the same IPv4 address, in the messages of RFC 1035."""

    address = "127.0.0.1"

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, sender):
        question = query[12 : query.index(0, 12) + 5]
        wants_ipv4 = question.endswith(b"\0\1\0\1")
        header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, wants_ipv4, 0, 0, 0, 0])
        answer = b"\xc0\x0c\0\1\0\1\0\0\2\x58\0\4" + inet_aton(self.address)
        self.transport.sendto(header + question + answer * wants_ipv4, sender)


async def test_a_node_that_comes_back_at_another_address_is_found():
    async def served():
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=PATIENCE) as client:
            return (await client.get(f"{proxy.url}/healthz")).is_success

    async def node(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        writer.close()

    loop, port = asyncio.get_running_loop(), free_port()
    transport, names = await loop.create_datagram_endpoint(NameServer, ("127.0.0.1", 0))
    with closing(transport), nginx([port], name_server=transport.get_extra_info("sockname")[1]) as proxy:
        for names.address in ("127.0.0.1", "127.0.0.2"):
            async with await asyncio.start_server(node, names.address, port):
                await until(served)
