"""Settings and modules that are wrong, and the guide's own code."""

import tomllib
from importlib.util import find_spec

import pytest
from pydantic import ValidationError

from tests.agent.hosting import answer, open_chat
from tests.support import manual
from tests.support.gateway import Gateway
from tests.support.needs import need
from turngate import Settings
from turngate.doctor import run_doctor

GUIDE = "docs/guides/your-own-agent.md"
MINE = {"kind": "python", "agent": "mine:agent"}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"runtimes": {"a": {"kind": "python"}}}, "module:name"),
        ({"runtimes": {"a": MINE | {"agent": "myapp/agent.py:agent"}}}, "module:name"),
        ({"runtimes": {"a": MINE | {"agent": "agent.py:agent"}}}, "module:name"),
        ({"runtimes": {"a": MINE | {"builtins": True}}}, "builtins is not for"),
        ({"runtimes": {"a": {"agent": "mine:agent"}}}, "only for kind 'python'"),
        ({"runtimes": {"a": MINE}, "agents": {"b": {"system_prompt": "Hi"}}}, "agents.b.system_prompt"),
        ({"runtimes": {"a": MINE}, "agents": {"b": {"model": "demo/echo"}}}, "agents.b.model"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, problem):
    with pytest.raises(ValidationError, match=problem):
        Settings(**settings)


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        (
            "print('hello')\nimport absent",
            ["hello", 'mine.py", line 2', "FAIL  runtime a: mine:agent failed"],
        ),
        ("agent = 5", ["FAIL  runtime a: mine:agent cannot be used: it is of type int"]),
    ],
)
def test_doctor_shows_why_a_module_does_not_load(tmp_path, capsys, code, shown):
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "turngate.toml").write_text('[runtimes.a]\nkind = "python"\nagent = "mine:agent"')
    assert run_doctor(tmp_path / "turngate.toml", data_dir=tmp_path / "data") == 1
    output = capsys.readouterr().out
    assert all(text in output for text in shown), output


def test_doctor_shows_where_a_module_blocks_as_it_loads(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("import time\ntime.sleep(600)")
    config = '[runtimes.a]\nkind = "python"\nagent = "mine:agent"\n[limits]\nrpc_timeout = 4'
    (tmp_path / "turngate.toml").write_text(config)
    assert run_doctor(tmp_path / "turngate.toml", data_dir=tmp_path / "data") == 1
    output = capsys.readouterr().out
    assert "the agent did not finish loading" in output and 'mine.py", line 2' in output, output


@pytest.mark.parametrize(
    ("deps", "shown"),
    [("", "expect a Shop, which needs arguments; set deps"), ('deps = "mine:wrong"', "takes one argument")],
)
def test_doctor_says_what_an_agents_dependencies_need(tmp_path, capsys, deps, shown):
    need(bool(find_spec("pydantic_ai")), "run scripts/setup frameworks")
    code = "class Shop:\n  def __init__(self, db): pass\ndef wrong(): pass\nimport pydantic_ai\n"
    (tmp_path / "mine.py").write_text(code + "agent = pydantic_ai.Agent(deps_type=Shop)")
    config = f'[runtimes.a]\nkind = "python"\nagent = "mine:agent"\n{deps}\n[limits]\nrpc_timeout = 90'
    (tmp_path / "turngate.toml").write_text(config)
    assert run_doctor(tmp_path / "turngate.toml", data_dir=tmp_path / "data") == 1
    assert shown in capsys.readouterr().out


async def test_a_broken_module_harms_no_other_runtime(tmp_path):
    (tmp_path / "mine.py").write_text("raise KeyError('DATABASE_URL')")
    gateway = Gateway(tmp_path, {"runtimes": {"default": {}, "mine": MINE}})
    gateway.start()
    try:
        assert (await (await open_chat(gateway, "default")).say("hi"))["stopReason"] == "completed"
        refusal = await gateway.request("POST", "/v1/sessions", {"runtime": "mine"})
        assert (refusal.status_code, "DATABASE_URL" in refusal.text) == (503, False)
        assert "raise KeyError('DATABASE_URL')" in gateway.log
    finally:
        gateway.stop()


async def test_the_guides_function_runs_as_it_is_shown(tmp_path):
    (tmp_path / "myapp").mkdir()
    (tmp_path / "myapp/agent.py").write_text(manual.blocks(GUIDE, "python", after="## A function")[0])
    with Gateway(tmp_path, tomllib.loads(manual.blocks(GUIDE, "toml")[0])) as gateway:
        chat = await open_chat(gateway, "mine", tools=[{"name": "paint"}], owner="ann")
        turn_id = await chat.start("gold")
        assert (await answer(chat, "tool/respond", content="Painted."))["args"] == {"color": "gold"}
        assert (await chat.ended(turn_id))["text"] == "One moment, ann.\n\nPainted."
