"""Text that is written to a connection from within its commit, and the connections that cannot take that."""

import asyncio
import contextlib
import json

import pytest
from websockets.frames import Frame, Opcode

from tests.support.gateway import Gateway, provider_config
from tests.support.provider import Gate
from tests.support.waiting import PATIENCE
from turngate.server.uvicorn_internals import _text_frame

SHOUTING = """import turngate
gateway = turngate.create_app()

def shouting(app):
    async def handle(scope, receive, send):
        async def shout(message):
            body = message.get("body")
            await send({**message, "body": body.replace(b"word", b"WORD")} if body else message)
        await app(scope, receive, shout)
    return handle

gateway.add_middleware(shouting)
"""


@pytest.mark.parametrize("size", [0, 125, 126, 65535, 65536])
def test_a_text_frame_is_what_websockets_would_write(size):
    assert _text_frame(b"x" * size) == Frame(Opcode.TEXT, b"x" * size).serialize(mask=False)


async def chat_body(gateway, provider, version):
    """The bytes of a response whose words each reach the client before the model writes the next."""
    gates = [Gate() for _ in range(4)]
    provider.reply(*(piece for number, gate in enumerate(gates) for piece in (f"word{number};", gate)))
    body = json.dumps({"messages": [{"id": "a", "role": "user", "parts": [{"type": "text", "text": "go"}]}]})
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    with contextlib.closing(writer):
        writer.write(
            f"POST /v1/sessions/{(await gateway.create())['id']}/chat HTTP/{version}\r\nHost: localhost\r\n"
            f"Authorization: Bearer {gateway.key}\r\nContent-Type: application/json\r\nConnection: close\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        async with asyncio.timeout(PATIENCE):
            await reader.readuntil(b"\r\n\r\n")
            received = b""
            for number, gate in enumerate(gates):
                received += await reader.readuntil(b"%d;" % number)
                gate.open()
            return received + await reader.read()


async def test_a_client_of_http_1_0_gets_no_chunk_marks(start_gateway, provider):
    body = await chat_body(start_gateway(provider_config(provider)), provider, "1.0")
    assert body.count(b"word") == 4 and b"\r" not in body and body.endswith(b"data: [DONE]\n\n")


async def test_an_applications_middleware_sees_every_token(tmp_path, provider):
    (tmp_path / "myapp.py").write_text(SHOUTING)
    with Gateway(tmp_path, provider_config(provider), args=["myapp:gateway"]) as gateway:
        assert (await chat_body(gateway, provider, "1.1")).count(b"WORD") == 4
