"""`turngate serve` as it is typed: what it says when it starts, and when it cannot."""

import json
import socket
import subprocess

import pytest

from tests.packaging.installed import environment
from tests.support import forked
from tests.support.gateway import COMMAND, KEY, Gateway, provider_config
from tests.support.provider import DEFAULT_ANSWER, Provider
from tests.support.waiting import PATIENCE
from turngate import __version__


@pytest.fixture
def turngate(tmp_path):
    def turngate(*arguments, toml=None, fork=True):
        if toml is not None:
            (tmp_path / "turngate.toml").write_text(toml, encoding="utf-8")
        options = {"cwd": tmp_path, "env": environment(), "timeout": PATIENCE}
        if fork:
            return forked.run(*arguments, **options)
        return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)

    return turngate


def only_line(done):
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith("turngate: ")
    return line


def test_the_version_is_shown(turngate):
    done = turngate("--version", fork=False)
    assert (done.returncode, done.stdout) == (0, f"turngate {__version__}\n")


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ('[runtimes.main]\nkind = "jan"\ncommand = "./no-jan"', ["no-jan", "runtimes.main.command"]),
        ('[runtimes.main]\ncommand = "false"', ["runtime 'main'", "exited with status 1"]),
        ('[runtimes.good]\n[runtimes.bad]\ncommand = "./nothing"', ["runtime 'bad'", "not found"]),
        ("[limits]\ntool_timout = 5", ["limits.tool_timout", "limits.tool_timeout"]),
        ('log_level = "info"\nmodel = main/small', ["turngate.toml", "line 2"]),
        ('model =\u00a0"demo/echo"', ["line 1", "NO-BREAK SPACE"]),
        ("model = \u201cdemo/echo\u201d", ["line 1", "LEFT DOUBLE QUOTATION MARK"]),
        ('[providers.main]\nmodel = "main/small"', ["providers.main.model", "above the first [table]"]),
        ('model = "openai/small"', ["OPENAI_API_KEY is not set"]),
        ('data_dir = "turngate.toml"', ["data folder turngate.toml"]),
    ],
)
def test_a_configuration_that_cannot_work_gets_one_line(turngate, toml, named):
    line = only_line(turngate("serve", "--port", 0, toml=toml))
    assert [words for words in named if words not in line] == [], line


def test_a_file_that_notepad_gave_a_second_extension_is_not_passed_over(turngate, tmp_path):
    (tmp_path / "turngate.toml.txt").write_text('model = "ollama/small"')
    assert "rename turngate.toml.txt" in only_line(turngate("run", "hello"))


def test_help_shows_no_value_after_a_switch(turngate):
    assert "bool" not in turngate("run", "--help").stdout


def test_a_missing_file_gets_one_line(turngate):
    assert "elsewhere.toml" in only_line(turngate("serve", "--config", "elsewhere.toml"))


def test_a_taken_port_gets_one_line_and_no_data_folder(turngate, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = only_line(turngate("serve", "--port", port, fork=False))
    assert f"port {port}: Address already in use" in line
    assert list(tmp_path.iterdir()) == []


def test_a_database_that_is_down_gets_one_line_without_its_password(turngate):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{closed.getsockname()[1]}/db"
        toml = f'database_url = "postgresql://ann:hunter2@{where}"\nauth.api_keys = ["{KEY}"]'
        line = only_line(turngate("serve", "--port", 0, toml=toml))
    assert where in line
    assert "hunter2" not in line


async def test_a_second_gateway_on_a_folder_gets_one_line_and_the_first_goes_on(turngate, gateway):
    line = only_line(turngate("serve", "--port", 0, "--data-dir", gateway.data_dir))
    assert "another gateway is using" in line
    assert (await gateway.turn((await gateway.create())["id"], "still here"))["text"] == "still here"


async def test_the_start_up_message_gives_the_console_and_warns_of_the_demo_model(gateway):
    console, runtime, model, access = gateway.output.splitlines()
    assert console.endswith(f" http://127.0.0.1:{gateway.port}/")
    assert (await gateway.request("GET", "/")).headers["content-type"].startswith("text/html")
    assert "default (builtin)" in runtime
    assert all(words in model for words in ("demo/echo", "not a language model", "--model"))
    assert str(gateway.data_dir / "operator.key") in access


async def test_the_start_up_message_names_a_chosen_model_any_free_port_and_no_key(start_gateway, provider):
    config = {**provider_config(provider), "auth": {"api_keys": [KEY]}}
    gateway = start_gateway(config, args=["--model", "main/from-the-flag", "--port", "0"])
    assert await gateway.create()
    assert gateway.output.splitlines()[2].split() == ["model:", "main/from-the-flag"]
    assert "key-for-tests" not in gateway.output + gateway.log


@pytest.mark.parametrize(("encoding", "api"), [("utf-8-sig", "openai"), ("utf-16", "anthropic")])
async def test_files_saved_on_windows_and_pasted_values_work_as_clean_ones(tmp_path, encoding, api):
    def save(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding, newline="\r\n")
        return str(tmp_path / name)

    with Provider(key="provider-key") as provider:
        config = save(
            "windows.toml",
            'model = "main/scripted"',
            "[providers.main]",
            f'api = "{api}"',
            f"base_url = {json.dumps(f'{provider.url}/')}",
            'api_key_env = "MAIN_KEY"',
            "[agents.default]",
            'system_prompt = """',
            "Serve the café.",
            'Be brief."""',
        )
        env = {"MAIN_KEY": "provider-key\n", "TURNGATE_AUTH__API_KEYS_FILE": save("keys", KEY)}
        with Gateway(tmp_path / "gateway", env=env, args=["--config", config]) as gateway:
            assert (await gateway.request("POST", "/v1/sessions")).status_code == 401
            session = await gateway.ok("POST", "/v1/sessions", headers={"authorization": f"bearer {KEY}"})
            assert (await gateway.turn(session["id"], "hello", token=KEY))["text"] == DEFAULT_ANSWER
        assert provider.requests[-1].system == "Serve the café.\nBe brief."
