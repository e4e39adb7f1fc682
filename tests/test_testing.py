"""`turngate.testing`."""

import pytest

from tests.support.processes import is_running
from turngate import create_app, testing
from turngate.client import TurnError

TOML = """
model = "real/large"
[providers.real]
base_url = "http://127.0.0.1:1/v1"
[mcp.crm]
command = ["touch", "the-mcp-server-ran"]
[agents.shop]
model = "real/large"
fallback_models = ["real/small"]
system_prompt = "Sell."
auto_title = true
mcp = ["crm"]
"""


async def test_it_uses_and_leaves_nothing_of_the_developers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "turngate.toml").write_text(TOML)
    app = create_app()
    settings = app.state.settings
    (tmp_path / "turngate.toml").write_text("not TOML")
    monkeypatch.setenv("TURNGATE_DATABASE_URL", "not an address")
    monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:1")

    for options, agent in (({}, None), ({"app": app}, "shop"), ({"app": app}, "shop")):
        async with testing.gateway(["Hello."], **options) as gateway:
            assert [each async for each in gateway.client.sessions()] == []
            assert (await (await gateway.client.create_session(agent=agent)).ask("Hi")).text == "Hello."
            [runtime] = (await gateway.client.runtimes())["runtimes"]
            folder = gateway.app.state.settings.data_dir
        [request] = gateway.model_requests
        assert ("Sell." in str(request)) == bool(agent)
        assert not folder.exists() and not is_running(runtime["processes"][0]["pid"])
    assert app.state.settings is settings
    assert [path.name for path in tmp_path.iterdir()] == ["turngate.toml"]


async def test_a_script_that_runs_out_says_what_was_asked():
    with pytest.raises(testing.ScriptError, match=r'run out: it has 1 answer, and request 2 .* "And then\?"'):
        async with testing.gateway(["One."]) as gateway:
            session = await gateway.client.create_session()
            await session.ask("First")
            await session.ask("And then?")
    assert len(gateway.model_requests) == 2


async def test_a_call_of_an_unknown_tool_fails_the_test_even_if_it_catches_the_turns_error():
    with pytest.raises(testing.ScriptError, match="answer 1 calls 'refnd', but the session has: refund"):
        async with testing.gateway([testing.call("refnd")]) as gateway:
            session = await gateway.client.create_session(tools=[{"name": "refund"}])
            with pytest.raises(TurnError):
                await session.ask("Go")


@pytest.mark.parametrize("script", ["Done.", [{"role": "assistant"}], [[]]])
async def test_a_malformed_script_is_refused(script):
    with pytest.raises(TypeError, match="answer"):
        async with testing.gateway(script):
            pass
