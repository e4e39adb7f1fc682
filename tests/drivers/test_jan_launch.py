"""What a Jan process is given, and what is said when it will not start."""

import os
import stat
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from tests.drivers.jan_rig import Rig, say
from tests.support import jan_standin
from turngate.drivers.base import Capabilities, SessionSpec
from turngate.drivers.environment import Folders
from turngate.drivers.jan.home import project_slug
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.tools import Tool


@pytest.fixture
async def rig(tmp_path):
    yield (rig := Rig(tmp_path))
    await rig.stop()


async def test_the_child_gets_proxies_and_authorities_but_no_secret(rig, monkeypatch):
    for name in ("TURNGATE_AUTH__API_KEYS", "TURNGATE_DATABASE_URL", "OPENAI_API_KEY", "ANY_OTHER"):
        monkeypatch.setenv(name, "marked-secret")
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("SSL_CERT_FILE", "authorities.pem")
    await rig.start(rig.standin())
    [launch] = rig.launches()
    assert "marked-secret" not in str(launch)
    expected = {
        "HTTPS_PROXY": "http://127.0.0.1:9",
        "SSL_CERT_FILE": "authorities.pem",
        "JAN_CLI_NO_UPDATE_CHECK": "1",
        "OTEL_SDK_DISABLED": "true",
    }
    assert expected.items() <= launch["env"].items()


async def test_providers_and_denied_tools_are_written_to_a_private_home(rig):
    main = {"base_url": "http://127.0.0.1:9/v1", "api_key": 'k"ey', "models": ["a"]}
    other = {"api": "anthropic", "base_url": "http://127.0.0.1:9"}
    await rig.start(rig.standin(), providers={"main": main, "other": other}, model="main/b")
    [launch] = rig.launches()
    home, workspace = Path(launch["home"]), Path(launch["cwd"])
    assert home.parent == workspace.parent == rig.folder / "data/runtimes/r"
    file = home / ".jan/config.toml"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home, workspace, file)] == [0o700, 0o700, 0o600]
    config = tomllib.loads(file.read_text())
    assert (config["default_model"], config["claude_code_alias"]) == ("main/b", False)
    assert config["providers"]["main"] == {
        "base_url": main["base_url"],
        "api_key": 'k"ey',
        "models": ["a", "b"],
    }
    assert config["providers"]["other"] == {
        "base_url": main["base_url"],
        "api_type": "anthropic",
        "models": [],
    }
    project = tomllib.loads((home / ".jan/projects" / project_slug(workspace) / "agent.toml").read_text())
    assert {"shell", "read", "web_fetch", "memory"} <= set(project["tools"]["deny"])
    assert "dispatch_subagent" not in project["tools"]["deny"]


def test_a_project_is_named_by_the_published_fnv_hash():
    assert project_slug(Path("foobar")) == "foobar-85944171"


@pytest.mark.parametrize("name", ["..", "../x", "/etc", "a/b"])
def test_no_name_leads_out_of_the_data_folder(tmp_path, name):
    assert Folders(tmp_path, name).root.resolve().parent == tmp_path / "runtimes"
    assert Folders(tmp_path, "r", name).root.resolve().parent == tmp_path / "runtimes/r/owners"


async def test_only_what_jan_accepts_is_sent(rig):
    tool = Tool("move", capability="actuator", executor="server", approval=True)
    session = await rig.session(tools=[tool], system_prompt="  ")
    assert rig.runtimes[0].capabilities == Capabilities()
    assert rig.sent("session/start") == [
        {
            "cwd": rig.launches()[0]["cwd"],
            "model": "main/m",
            "ephemeral": True,
            "builtins": False,
            "subagents": False,
            "permissions": "host",
            "tools": [
                {"name": "move", "description": "", "parameters": tool.parameters, "capability": "actuator"}
            ],
        }
    ]
    await session.set_tools([tool])
    await session.set_model("main/n")
    await session.reset()
    assert (await say(session, "hello")).text == "echo: hello"
    await session.close()
    assert len(rig.sent("session/archive")) == 1


async def test_refusals_get_their_kind(rig):
    session = await rig.session()
    history = SessionSpec("main/m", history=[{"role": "user", "content": "x"}])
    for attempt, kind in [
        (session.set_model("nobody/m"), "unknown_model"),
        (session.set_tools([Tool("shell")]), "invalid_tools"),
        (rig.runtimes[0].open(SessionSpec("main/m", tools=[Tool("shell")])), "invalid_tools"),
        (rig.runtimes[0].open(history), "unsupported"),
    ]:
        with pytest.raises(TurngateError) as caught:
            await attempt
        assert caught.value.kind == kind


@pytest.mark.parametrize("key", ["context_window", "max_attempts", "max_output_tokens", "stream_timeout"])
async def test_a_limit_that_jan_would_ignore_is_refused_by_name(rig, key):
    plain = {"base_url": "http://127.0.0.1:9/v1"}
    providers, named = {"main": plain, "limited": {**plain, key: 9}}, f"providers.limited.{key}"
    with pytest.raises(StartupError, match=named):
        rig.driver(rig.standin(), providers=providers, model="limited/m").check()
    runtime = await rig.start(rig.standin(), providers=providers, model="main/m")
    session = await runtime.open(SessionSpec("main/m"))
    for attempt in runtime.open(SessionSpec("limited/m")), session.set_model("limited/m"):
        with pytest.raises(TurngateError, match=named) as caught:
            await attempt
        assert caught.value.kind == "unsupported"


async def test_the_file_with_the_keys_goes_with_the_last_process_that_reads_it(rig):
    first, second = await rig.start(rig.standin()), await rig.start(rig.standin())
    file = Path(rig.launches()[0]["home"], ".jan/config.toml")
    await first.stop()
    assert file.exists()
    await second.stop()
    assert not file.exists()
    with pytest.raises(StartupError):
        await rig.start(rig.standin("--handshake", "exit"))
    assert not file.exists()


@pytest.mark.parametrize(("builtins", "homes"), [(True, 2), (False, 1)])
async def test_owners_have_homes_of_their_own_only_with_builtins(rig, builtins, homes):
    for owner in ("ann", "bob"):
        runtime = await rig.start(rig.standin(builtins=builtins, sandbox=False), owner)
    await runtime.open(SessionSpec("main/m"))
    assert len({launch["home"] for launch in rig.launches()}) == homes
    assert len({launch["cwd"] for launch in rig.launches()}) == homes
    assert rig.sent("session/start")[0]["builtins"] is builtins


async def test_jan_bin_names_the_program(rig, monkeypatch):
    monkeypatch.chdir(rig.folder)
    jan_standin.write_executable(rig.folder / "my jan", "--log", rig.log)
    monkeypatch.setenv("JAN_BIN", "./my jan")
    await rig.start({"kind": "jan"})
    assert rig.launches()[0]["argv"][-3:] == ["cli", "agent", "rpc"]


async def test_a_script_may_be_named_from_the_gateways_folder(rig):
    runtime = await rig.start(
        {"kind": "jan", "command": [sys.executable, os.path.relpath(jan_standin.__file__)]}
    )
    assert runtime.alive


def test_a_missing_program_is_explained(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.folder))
    monkeypatch.delenv("JAN_BIN", raising=False)
    with pytest.raises(StartupError, match=r"'jan' was not found.*JAN_BIN"):
        rig.driver({"kind": "jan"}).check()
    rig.log.touch()
    with pytest.raises(StartupError, match=r"is not executable.*runtimes\.r\.command"):
        rig.driver({"command": [str(rig.log)]}).check()


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("refuse", "Unsupported protocol"),
        ("exit", "status 2.*unrecognized subcommand"),
        ("version", "version 2"),
    ],
)
async def test_a_failed_handshake_is_explained_and_leaves_no_process(rig, mode, words):
    with pytest.raises(StartupError, match=words):
        await rig.start(rig.standin("--handshake", mode))
    assert not psutil.pid_exists(rig.launches()[0]["pid"])
    assert rig.losses == []


async def test_a_folder_that_cannot_be_made_is_named(rig):
    (rig.folder / "data").touch()
    with pytest.raises(StartupError, match=r"cannot write .*data: File exists"):
        await rig.start(rig.standin())
