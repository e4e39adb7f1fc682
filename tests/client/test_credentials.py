"""Which address a client uses, and which key it sends there."""

import asyncio

import pytest

from tests.support.gateway import KEY
from turngate.client import Client, TurngateError
from turngate.client.credentials import default_key, gateway_url


@pytest.fixture(autouse=True)
def folder_with_a_key(tmp_path, monkeypatch):
    (tmp_path / ".turngate").mkdir()
    (tmp_path / ".turngate" / "operator.key").write_text(f"{KEY}\r\n", "utf-8-sig")
    monkeypatch.chdir(tmp_path)
    for name in ("TURNGATE_URL", "TURNGATE_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("environment_url", "given_url", "expected"),
    [
        ("", None, "from-the-environment"),
        ("https://a.example/ ", None, "from-the-environment"),
        ("https://a.example", "https://A.example:443/", "from-the-environment"),
        ("https://a.example", "http://localhost:8787", KEY),
        ("https://a.example", "http://a.example", ""),
        ("https://a.example/ours", "https://a.example/theirs", ""),
        ("", "https://b.example", ""),
        ("", "http://127.0.0.1.b.example", ""),
    ],
)
def test_a_key_is_chosen_only_for_its_own_address(monkeypatch, environment_url, given_url, expected):
    monkeypatch.setenv("TURNGATE_URL", environment_url)
    monkeypatch.setenv("TURNGATE_API_KEY", "from-the-environment")
    assert (default_key(gateway_url(given_url)) or "").strip() == expected


@pytest.mark.parametrize(("noted", "sent_to"), [("9000\n", [9000]), ("80\n", [80]), ("\n", [80, 8787, 9000])])
def test_the_local_key_goes_only_to_the_port_that_its_gateway_noted(tmp_path, noted, sent_to):
    (tmp_path / ".turngate/operator.port").write_text(noted)
    ports = [port for port in (80, 8787, 9000) if default_key(gateway_url(f"http://localhost:{port}"))]
    assert ports == sent_to


def test_a_bad_address_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("TURNGATE_URL", "localhost:8787")
    with pytest.raises(ValueError, match="TURNGATE_URL"):
        Client()


async def test_the_local_key_is_used_unless_the_caller_passes_none(gateway, monkeypatch):
    monkeypatch.setenv("TURNGATE_URL", gateway.url)
    async with Client() as operator, Client(gateway.url, None) as nobody:
        assert (await operator.mint_token("ann")).token
        with pytest.raises(TurngateError) as caught:
            await nobody.runtimes()
    assert caught.value.kind == "unauthenticated"


async def test_neither_a_redirect_nor_a_proxy_variable_takes_the_key_elsewhere(relay, monkeypatch):
    async def redirect(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        target = relay.url.replace("http", "ws")
        writer.write(f"HTTP/1.1 307 Moved\r\nLocation: {target}\r\nContent-Length: 0\r\n\r\n".encode())
        writer.close()

    monkeypatch.setenv("http_proxy", relay.url)
    monkeypatch.setenv("no_proxy", "")
    async with (
        await asyncio.start_server(redirect, "127.0.0.1", 0) as server,
        Client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as client,
    ):
        for call in (client.runtimes(), anext(client.session("s").events())):
            with pytest.raises(TurngateError, match="HTTP 307"):
                await call
    assert relay.connections == 0
