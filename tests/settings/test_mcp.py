"""`[mcp.NAME]` as people write it, and the extras that a configuration needs."""

import subprocess
import sys

import pytest

from turngate.settings.extras import needed_extras

URL = '[mcp.crm]\nurl = "https://crm.example/mcp"\n'
SECRET = "marked-secret-0123"


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("[mcp.crm]", "mcp.crm: needs either url or command"),
        (URL + 'command = "x"', "needs either url or command"),
        (f'[mcp.crm]\nurl = "crm.example/{SECRET}"', "starts with http://"),
        ('[mcp.crm]\nurl = "https://crm.example/{{user}}"', "url is not a template"),
        (URL + f'env = {{ A = "{SECRET}" }}', "env goes with command"),
        (f'[mcp.crm]\ncommand = "x"\nheaders = {{ A = "{SECRET}" }}', "headers go with url"),
        ('[mcp.crm]\ncommand = "x"\nenv = { A = "${TOKEN}" }', "is a placeholder"),
        (URL + 'headers = { A = "Bearer ${TOKEN}" }', "is a placeholder"),
        (URL + f'headers = {{ A = "{SECRET}\\r\\nB: c" }}', "on one line"),
        (URL + 'headers = { A = "{{tenant}}" }', "unknown placeholder {{tenant}}"),
        (URL + 'headers = { "A:" = "b" }', "no space or colon"),
        (URL + 'headers = { Mcp-Session-Id = "b" }', "is set by the transport"),
        (URL + 'headers = { A = "b", a = "c" }', "differ only in case"),
        (URL + "tools = []", "mcp.crm.tools"),
        (URL + 'header = { A = "b" }', "the nearest known one is 'mcp.crm.headers'"),
        (URL + '[agents.a]\nmcp = ["crn"]', "there is no [mcp.crn] (there is: crm)"),
        (URL + '[agents.a]\nmcp = ["crm", "crm"]', "listed twice"),
        (URL + '[mcp.crm_2]\ncommand = "x"\n[agents.a]\nmcp = "crm, crm_2"', "could get the same name"),
    ],
)
def test_a_mistake_is_named_without_its_secret(refusal, toml, words):
    line = refusal(toml)
    assert words in line and SECRET not in line


def test_a_variable_gives_the_headers(load):
    settings = load(URL, {"TURNGATE_MCP__CRM__HEADERS": f'{{"Authorization": " Bearer {SECRET} "}}'})
    assert settings.mcp["crm"].headers["Authorization"].get_secret_value() == f"Bearer {SECRET}"
    assert SECRET not in repr(settings)


@pytest.mark.parametrize(
    ("toml", "extras"),
    [
        ("", []),
        (URL + '[runtimes.a]\nkind = "oda"', ["mcp", "oda"]),
        ('[runtimes.a]\nkind = "oda"\ncommand = "mine"', []),
        (f'database_url = "postgresql://db/x"\n[auth]\napi_keys = "{SECRET}"', ["postgres"]),
    ],
)
def test_needed_extras(load, toml, extras):
    assert needed_extras(load(toml)) == extras


def test_the_extras_follow_the_flags_of_serve(tmp_path):
    (tmp_path / "other.toml").write_text(URL)
    command = [
        sys.executable,
        "-m",
        "turngate.settings.extras",
        "--keyless",
        "--port=0",
        "--config",
        "other.toml",
    ]
    assert subprocess.check_output(command, cwd=tmp_path, env={}, text=True) == "mcp\n"
