"""An MCP call runs at most once, through kills, drains and takeovers."""

import asyncio
import signal

import pytest

from tests.cluster.nodes import Nodes
from tests.support.chat import configuration
from tests.support.postgres import Postgres
from tests.support.processes import is_running
from tests.support.provider import Call
from tests.support.waiting import until
from tests.tools.rig import scripted, tool

AGENTS = {"default": {"mcp": ["s"]}}


@pytest.fixture
def config(provider, http_server):
    server = {"url": http_server.url, "approval": False, "list_timeout": 60}
    return configuration(provider) | {"mcp": {"s": server}, "agents": AGENTS}


def runs(record):
    return sorted(entry["tool"] for entry in record() if "tool" in entry)


async def test_after_a_kill_a_read_runs_again_and_an_actuator_is_unknown(
    start_gateway, config, new_chat, provider, record, tmp_path
):
    chat = await new_chat(gateway := start_gateway(config), "default")
    for name, outcome, result, count in (
        ("pay", "unknown", "may have run", 1),
        ("look", "answered", "a done", 2),
    ):
        request = await chat.ask(f"s_{name}", {"tag": "a", "hold": str(tmp_path / name)})
        await until(lambda: name in runs(record))  # noqa: B023
        gateway.kill()
        (tmp_path / name).touch()
        gateway.start()
        assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"
        assert (await chat.outcomes())[-1] == outcome and result in provider.requests[-1].results[0]
        assert runs(record).count(name) == count
    await chat.check_log()


async def test_a_drain_waits_for_an_actuators_result(start_gateway, config, new_chat, record, tmp_path):
    chat = await new_chat(gateway := start_gateway(config), "default")
    request = await chat.ask("s_pay", {"tag": "a", "hold": str(tmp_path / "go")})
    await until(record)
    gateway.process.send_signal(signal.SIGTERM)

    async def draining():
        return (await gateway.request("GET", "/readyz")).status_code == 503

    await until(draining)
    (tmp_path / "go").touch()
    assert await asyncio.to_thread(gateway.process.wait, 60) == 0
    gateway.start()
    await chat.ended(request["turnId"])
    assert await chat.outcomes() == ["answered"] and runs(record) == ["pay"]


async def test_another_node_does_not_repeat_an_actuator(config, new_chat, record, tmp_path):
    shared = {key: config[key] for key in ("model", "providers", "mcp", "agents")}
    with Postgres() as postgres, Nodes(tmp_path, postgres) as nodes:
        first, second = nodes.start(**shared), nodes.start(**shared)
        chat = await new_chat(first, "default")
        request = await chat.ask("s_pay", {"hold": str(tmp_path / "never")})
        await until(record)
        first.kill()
        chat.gateway = second
        await until(lambda: nodes.holder(chat.id) == second.config["node_url"])
        assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"
        assert await chat.outcomes() == ["unknown"] and runs(record) == ["pay"]


async def test_an_approved_call_that_was_not_claimed_runs_after_a_kill(
    start_gateway, provider, new_chat, tmp_path
):
    """The server reports a change and then hangs on its list, so the gateway waits before it claims."""
    script, ran, pid = tmp_path / "script.json", tmp_path / "ran", tmp_path / "pid"
    server = scripted(script, on_list="send(method='notifications/tools/list_changed')")
    config = configuration(provider) | {"mcp": {"s": server | {"list_timeout": 60}}, "agents": AGENTS}
    chat = await new_chat(gateway := start_gateway(config), "default")
    request = await chat.ask("s_act", {"do": f"print('ran', file=open({str(ran)!r}, 'a'), flush=True)"})
    ignore_signals = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    scripted(script, on_list=f"{ignore_signals}; os.symlink(str(os.getpid()), {str(pid)!r}); time.sleep(600)")
    await chat.call("permission/respond", requestId=request["requestId"], decision="allow_always")
    await until(pid.is_symlink)
    gateway.kill()
    await until(lambda: not is_running(int(pid.readlink().name)))  # No server outlives its gateway.

    scripted(script, tools=[tool("act")])
    gateway.start()
    assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"
    assert await chat.outcomes() == ["answered", "answered"] and ran.read_text() == "ran\n"

    await chat.say("again", Call("s_act"))  # The grant has survived the restart too.
    assert provider.requests[-1].results == ["ok"]


async def test_a_broken_server_costs_only_its_own_tools(start_gateway, provider, new_chat, tmp_path):
    servers = {
        "good": scripted(tmp_path / "good.json") | {"approval": False},
        "dead": {"command": ["no-such-mcp-server"]},
        "crowded": scripted(tmp_path / "crowded.json", tools=[tool(f"t{n}") for n in range(128)]),
    }
    servers = {name: server | {"list_timeout": 60} for name, server in servers.items()}
    config = configuration(provider) | {"mcp": servers, "agents": {"default": {"mcp": list(servers)}}}
    chat = await new_chat(gateway := start_gateway(config), "default")
    assert (await chat.say("go", Call("good_act", {"do": "os._exit(1)"})))["stopReason"] == "completed"
    assert provider.requests[-1].tools == ["host__good_act"]
    await chat.say("again", Call("good_act"))
    assert await chat.outcomes() == ["unknown", "answered"]
    for words in ("MCP server 'dead'", "no room for mcp:crowded", "it exited with status 1", "answers again"):
        assert words in gateway.log
