"""Reaching a provider through the proxy that the environment names. The scripted server is the proxy too."""

import socket

import pytest

from tests.runtime.bench import RUNTIME, Bench
from tests.support.provider import Provider

FAR = "model.invalid"


async def ending_through(folder, scheme, proxy):
    config = folder / "turngate.toml"
    config.write_text(f'[providers.far]\nbase_url = "{scheme}://{FAR}/v1"\nmax_attempts = 1\n')
    env = {f"{scheme}_proxy": proxy, "no_proxy": ""}
    async with Bench([*RUNTIME, "--config", config], home=folder, env=env) as runtime:
        await runtime.handshake()
        turn = await runtime.start_turn(await runtime.session(model="far/m"), "hello")
        return await turn.completed()


@pytest.mark.parametrize("form", ["http://{}", "{}", "ann:pw@{}", " http://{}/ "])
async def test_a_proxy_is_taken_as_people_type_it(tmp_path, form):
    with Provider() as proxy:
        ending = await ending_through(tmp_path, "http", form.format(proxy.url.split("/")[2]))
    assert (ending["error"], len(proxy.requests)) == (None, 1)


async def test_a_proxy_that_is_down_is_named_without_its_address(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        ending = await ending_through(tmp_path, "http", f"http://ann:pw@127.0.0.1:{unheard.getsockname()[1]}")
    assert ending["error"] == "provider 'far': could not connect to the proxy: Connection refused"


async def test_a_proxy_that_refuses_a_tunnel_is_named(tmp_path):
    with Provider() as proxy:
        ending = await ending_through(tmp_path, "https", proxy.url.removesuffix("/v1"))
    assert ending["error"] == "provider 'far': the proxy refused to connect: HTTP 404"
    assert not ending.get("retryable")


async def test_a_socks_proxy_is_named_and_not_bypassed(tmp_path):
    ending = await ending_through(tmp_path, "http", "socks5://ann:pw@127.0.0.1:1")
    assert ending["error"].startswith("provider 'far': HTTP_PROXY names a SOCKS proxy")
    assert "pw" not in ending["error"]


@pytest.mark.parametrize("proxy", ["http://127.0.0.1:port", "http://"])
async def test_a_proxy_that_cannot_be_used_is_named(tmp_path, proxy):
    ending = await ending_through(tmp_path, "http", proxy)
    assert ending["error"] == "provider 'far': HTTP_PROXY must look like http://host:port"
