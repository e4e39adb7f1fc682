import asyncio
import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest
import tomli_w

from tests.access.test_jwks import KeyServer, config, published
from tests.support import jan_standin
from tests.support.ports import free_port
from tests.support.provider import Provider
from tests.tools.rig import scripted, tool
from turngate.doctor import run_doctor
from turngate.store.factory import make_store

KEY = "marked-key-0123456789"
STANDIN = {"jan": {"kind": "jan", "command": jan_standin.command()}}


@pytest.fixture
def doctor(tmp_path, capsys, monkeypatch):
    """Runs the doctor on a configuration, and returns its exit code and its lines by subject."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if re.search(r"^(TURNGATE|JAN|OLLAMA)_|_(API_KEY|BASE_URL|PROXY)", name.upper()):
            monkeypatch.delenv(name)

    def run(flags=(), **config):
        file = tmp_path / "turngate.toml"
        file.write_text(tomli_w.dumps({"data_dir": str(tmp_path / "data"), "runtimes": STANDIN, **config}))
        code = run_doctor(file, **dict(flags))
        output = capsys.readouterr()
        assert KEY not in output.out + output.err
        return code, {line[6:].partition(":")[0]: line for line in output.out.splitlines() if ": " in line}

    return run


@pytest.fixture
def provider():
    with Provider(key=KEY) as provider:
        yield provider


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_sound_configuration_passes_and_only_its_providers_are_asked(doctor, provider, api):
    main = {"api": api, "base_url": provider.url, "api_key": KEY}
    code, lines = doctor(model="main/scripted", providers={"main": main}, runtimes={"own": {}, **STANDIN})
    assert list(lines) == ["configuration", "store", "runtime own", "runtime jan", "provider main"]
    assert (code, {line.split()[0] for line in lines.values()}) == (0, {"ok"})
    assert [request.body for request in provider.requests] == [{}]


def test_a_bad_key_in_the_configuration_is_named(doctor):
    code, lines = doctor(limits={"tool_timout": 1})
    assert code == 1
    assert "tool_timout" in lines["configuration"]


def test_each_broken_runtime_is_explained(doctor, provider):
    runtimes = {
        "missing": {"kind": "jan", "command": ["no-such-jan"]},
        "broken": {"kind": "jan", "command": jan_standin.command("--handshake", "exit")},
        "leaky": {"kind": "jan", "command": ["sh", "-c", "cat $HOME/.jan/config.toml >&2"]},
    }
    providers = {"main": {"base_url": provider.url, "api_key": KEY}}
    code, lines = doctor(runtimes=runtimes, providers=providers, model="main/scripted")
    assert code == 1
    assert "'no-such-jan' was not found; install it, or correct runtimes.missing" in lines["runtime missing"]
    assert "handshake" in lines["runtime broken"]
    assert "unrecognized subcommand" in lines["runtime broken"]
    assert "[key]" in lines["runtime leaky"]


def test_a_placeholder_key_does_not_garble_an_explanation(doctor, provider):
    runtimes = {"broken": {"kind": "jan", "command": jan_standin.command("--handshake", "exit")}}
    _, lines = doctor(runtimes=runtimes, providers={"main": {"base_url": provider.url, "api_key": "x"}})
    assert "exited with status 2" in lines["runtime broken"]


def test_each_broken_provider_is_explained(doctor, provider, monkeypatch):
    monkeypatch.setenv("STALE_KEY", KEY + "-stale")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        providers = {
            "down": {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", "api_key": KEY},
            "stale": {"base_url": provider.url, "api_key_env": "STALE_KEY"},
            "keyless": {"base_url": provider.url},
            "astray": {"base_url": provider.url.removesuffix("v1") + "api", "api_key": KEY},
            "typo": {"base_url": provider.url, "api_key": KEY, "models": ["scriptde"]},
        }
        code, lines = doctor(providers=providers)
    assert code == 1
    assert "Connection refused); start the server, or check providers.down" in lines["provider down"]
    assert "refused the key; put a valid one in the variable STALE_KEY" in lines["provider stale"]
    assert "wants a key; put a valid one in providers.keyless.api_key" in lines["provider keyless"]
    assert "HTTP 404" in lines["provider astray"]
    assert "does not list scriptde" in lines["provider typo"]


def test_it_takes_the_flags_of_serve_and_names_a_well_known_variable(doctor, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "-stale")
    _, lines = doctor({"model": "openai/scripted", "data_dir": tmp_path / "other"})
    assert lines["configuration"].endswith("openai/scripted")
    assert str(tmp_path / "other") in lines["store"]
    assert lines["provider openai"].endswith("in OPENAI_API_KEY or providers.openai.api_key")


def test_it_goes_through_the_proxy_that_the_runtime_would(doctor, provider, monkeypatch):
    providers = {"far": {"base_url": "http://model.invalid/v1", "api_key": KEY}}
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    monkeypatch.setenv("HTTP_PROXY", provider.url.split("/")[2])
    assert doctor(providers=providers)[1]["provider far"].startswith("ok")
    monkeypatch.setenv("HTTP_PROXY", "socks5://127.0.0.1:1")
    assert "HTTP_PROXY names a SOCKS proxy" in doctor(providers=providers)[1]["provider far"]


async def test_a_folder_in_use_is_no_failure_and_is_left_alone(doctor, tmp_path):
    store = make_store(tmp_path / "data", None, node_url=None, lease=10, synchronous=False)
    await store.open()
    try:
        before = set((tmp_path / "data").rglob("*"))
        code, lines = await asyncio.to_thread(doctor)
        assert set((tmp_path / "data").rglob("*")) == before
        await store.ping()
    finally:
        await store.close()
    assert code == 0
    assert lines["store"].endswith("format 2")


def test_a_damaged_store_fails(doctor, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "store.db").write_bytes(b"not a database" * 100)
    code, lines = doctor()
    assert code == 1
    assert lines["store"].startswith("FAIL")


def test_a_store_is_neither_made_nor_migrated(doctor, tmp_path):
    folder = tmp_path / "data"
    assert "the next start sets it up" in doctor()[1]["store"]
    assert not folder.exists()
    shutil.copytree(Path(__file__).parent / "store" / "released" / "format-1", folder)
    before = (folder / "store.db").read_bytes()
    assert "format 1; the next start migrates it" in doctor()[1]["store"]
    assert (folder / "store.db").read_bytes() == before


def test_a_data_folder_that_cannot_be_made_fails(doctor, tmp_path):
    assert "not a writable folder" in doctor({"data_dir": tmp_path / "turngate.toml" / "data"})[1]["store"]


def test_the_signing_keys_are_fetched(doctor):
    with KeyServer() as keys:
        assert doctor(**config(keys))[1]["auth.jwks_url"].startswith("FAIL")
        keys.publish(published("rsa"))
        assert doctor(**config(keys))[1]["auth.jwks_url"].endswith("it lists 1 public signing key")
        keys.answer = 200, b"<html>"
        code, lines = doctor(**config(keys))
    assert code == 1
    assert "not a key set" in lines["auth.jwks_url"]


def test_sessions_whose_preset_is_gone_are_reported(doctor, start_gateway):
    gateway = start_gateway({"agents": {"old": {}, "kept": {}}})
    for agent in ("old", "kept"):
        asyncio.run(gateway.create(agent=agent))
    code, lines = doctor(data_dir=str(gateway.data_dir), agents={"kept": {}}, runtimes={"default": {}})
    assert (code, lines["store"][:4]) == (0, "note")
    assert "presets that are not configured (old)" in lines["store"]


def test_each_mcp_server_is_asked_for_its_tools(doctor, tmp_path):
    servers = {
        "good": scripted(tmp_path / "good.json"),
        "unused": scripted(tmp_path / "unused.json", tools=[tool("a"), tool("b"), tool("")]),
        "exits": scripted(tmp_path / "exits.json", on_list="sys.exit(os.environ['A'])") | {"env": {"A": KEY}},
        "down": {"url": f"http://127.0.0.1:{free_port()}/{KEY}", "headers": {"A": "{{attributes.tenant}}"}},
    }
    code, lines = doctor(mcp=servers, agents={"a": {"mcp": ["good"]}})
    assert code == 1
    assert lines["mcp good"] == "ok    mcp good: it offers 1 tool"
    assert re.fullmatch(
        r"note .*it offers 2 tools; tool '' is left out.*no preset names it.*", lines["mcp unused"]
    )
    assert lines["mcp exits"] == "FAIL  mcp exits: it exited with status 1; its stderr ends: [key]"
    assert lines["mcp down"].startswith("FAIL  mcp down: it cannot be reached (Connection refused)")


def test_a_missing_mcp_extra_says_what_to_install(doctor, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp_types", None)
    code, lines = doctor(mcp={"crm": {"command": "x"}})
    assert code == 1 and "pip install '.[mcp]'" in lines["mcp crm"]
