"""A module's tests share a model server, an HTTP MCP server, and a gateway whose presets use it."""

import sys

import pytest

from tests.support import forked, mcp_server, shared_provider
from tests.support.chat import Chat
from tests.support.mcp_server import HttpMcpServer
from tests.tools.rig import Rig
from turngate.tools.mcp import limits

forked.preload("turngate.tools.mcp.toolset")

model_server, provider = shared_provider.model_server, shared_provider.provider


@pytest.fixture(scope="module")
def http_server(tmp_path_factory):
    with HttpMcpServer(tmp_path_factory.mktemp("mcp") / "record") as server:
        yield server


@pytest.fixture(scope="module")
def stdio_server(http_server):
    """The settings of a stdio server that writes to the same record."""
    return {"command": [sys.executable, mcp_server.__file__, str(http_server.record)], "list_timeout": 60}


@pytest.fixture
def record(http_server):
    """A function that gives what the MCP servers have recorded during this test."""
    before = len(mcp_server.recorded(http_server.record))
    return lambda: mcp_server.recorded(http_server.record)[before:]


@pytest.fixture
async def new_chat(provider):
    """Makes sessions, and ends them with the test so that none takes the next test's scripted replies."""
    chats = []

    async def new(gateway, agent, **body):
        chats.append(Chat(gateway, provider, (await gateway.create(agent=agent, **body))["id"]))
        return chats[-1]

    yield new
    for chat in chats:
        if chat.gateway.process.poll() is None:
            await chat.gateway.request("DELETE", chat.path)


@pytest.fixture
async def new_rig(monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_WINDOW", 600)  # A flood is one however slow the machine is.
    monkeypatch.setattr("turngate.rpc.process.STOP_GRACE", 0.1)  # A broken server never exits by itself.
    rigs = []

    def new(**settings):
        rigs.append(Rig(**settings))
        return rigs[-1]

    yield new
    for rig in rigs:
        await rig.toolset.close()
        await rig.checker.close()
