"""Starting the runtime, and where it finds its providers."""

import json

import pytest

from tests.runtime.bench import COMMAND, execute
from tests.support.provider import Provider
from tests.support.stdio import HELLO, Runtime

LIST_MODULES_AT_EXIT = """
import sys
from turngate.runtime.__main__ import main
main()
print(*{name.partition(".")[0] for name in sys.modules}, file=sys.stderr)
"""


@pytest.fixture
def provider():
    """A server of the test's own, with no runtime beside it."""
    with Provider() as provider:
        yield provider
        assert provider.violations == []


def test_rpc_works_between_two_files_with_no_configuration(tmp_path):
    frames = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "initialized"},
        {"id": 2, "method": "session/start", "params": {"cwd": "."}},
    ]
    requests, replies = tmp_path / "in", tmp_path / "out"
    requests.write_text(
        "\r\n".join(json.dumps({"jsonrpc": "2.0", **f}) for f in frames), encoding="utf-8-sig"
    )
    with requests.open() as stdin, replies.open("w") as stdout:
        assert execute(COMMAND, tmp_path, stdin=stdin, stdout=stdout).returncode == 0
    assert json.loads(replies.read_text().splitlines()[1])["result"]["model"] == "demo/echo"


async def test_jans_own_file_is_read_with_its_headers_and_its_first_model(tmp_path, provider):
    (tmp_path / ".jan").mkdir()
    (tmp_path / ".jan" / "config.toml").write_text(
        f'sandbox = true\r\n[providers.z]\r\nmodels = ["last"]\r\nbase_url = "{provider.url}"\r\n'
        f'[providers.a]\r\nmodels = ["first"]\r\nbase_url = "{provider.url}/"\r\napi_key = "key\\n"\r\n'
        'headers = {X-Team = "blue"}\r\nonly_jan_knows = 1\r\n',
        encoding="utf-8-sig",
    )
    async with Runtime(COMMAND, home=tmp_path) as runtime:
        await runtime.handshake()
        await runtime.run_turn(await runtime.start_session(), "hello")
    (request,) = provider.requests
    assert (request.model, request.headers["x-team"]) == ("first", "blue")
    assert request.headers["authorization"] == "Bearer key"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("[providers", "not valid TOML"),
        ("providers = 3", "providers"),
        ('default_model = "nobody"', "nobody"),
        ("[providers.p]\nmodels = 3", "providers.p.models"),
        ('[providers.p]\napi_type = "google"', "providers.p.api"),
    ],
)
def test_a_bad_file_stops_start_up_with_one_line(tmp_path, content, named):
    (tmp_path / ".jan").mkdir()
    (tmp_path / ".jan" / "config.toml").write_text(content)
    done = execute(COMMAND, tmp_path)
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout, "config.toml" in line, named in line) == (1, b"", True, True)


async def test_with_no_config_no_file_is_read_and_no_slow_library_is_loaded(tmp_path):
    (tmp_path / "turngate.toml").write_text("[broken")
    async with Runtime([COMMAND[0], "-c", LIST_MODULES_AT_EXIT, "--no-config"], home=tmp_path) as runtime:
        await runtime.handshake()
        assert (await runtime.run_turn(await runtime.start_session(), "hello")).text == "hello"
    loaded = set(runtime.stderr.decode().split())
    assert "msgspec" in loaded
    assert not loaded & {"aiohttp", "pydantic", "pydantic_core", "typer"}
