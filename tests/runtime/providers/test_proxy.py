"""Reaching a provider through the proxy that the environment names. The scripted server is the proxy too."""

import os
import socket

import pytest

from tests.runtime.bench import COMMAND, Bench
from tests.support.provider import Provider
from turngate.runtime.providers.proxy import proxy_for

FAR = "model.invalid"


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch


async def ending_through(folder, scheme, proxy):
    config = folder / "turngate.toml"
    config.write_text(f'[providers.far]\nbase_url = "{scheme}://{FAR}/v1"\nmax_attempts = 1\n')
    command = ["env", f"{scheme}_proxy={proxy}", "no_proxy=", *COMMAND, "--config", config]
    async with Bench(command, home=folder) as runtime:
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


@pytest.mark.parametrize("proxy", ["socks5://ann:pw@127.0.0.1:1", "http://127.0.0.1:port", "http://"])
async def test_a_proxy_that_cannot_be_used_is_named(tmp_path, proxy):
    ending = await ending_through(tmp_path, "http", proxy)
    assert ending["error"] == "provider 'far': HTTP_PROXY must look like http://host:port"


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "http://localhost:8000/v1", True),
        ("", "http://[::1]:8000/v1", True),
        ("other, .invalid", f"http://{FAR}:8000/v1", True),
        (f"{FAR}:8000", f"http://ann:pw@{FAR}:8000/v1", True),
        (f"{FAR}:8000", f"http://{FAR}:9000/v1", False),
        ("fd00::1", "http://[fd00::1]:8000/v1", True),
    ],
)
def test_loopback_and_exempt_hosts_are_reached_directly(environment, no_proxy, url, direct):
    environment.setenv("HTTP_PROXY", "http://proxy.invalid:3128")
    environment.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if direct else "http://proxy.invalid:3128")
