"""Two of the MCP project's reference servers, from npm, on the built-in runtime and on the real Oda."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.drivers.end_to_end.oda import oda_installed, oda_program
from tests.support.chat import configuration
from tests.support.gateway import Gateway
from tests.support.node import node_modules
from tests.support.ports import free_port
from tests.support.provider import Call
from tests.support.waiting import PATIENCE, until

PROJECT = Path(__file__).with_name("servers")


def program(name):
    return str(node_modules(PROJECT) / "@modelcontextprotocol" / name / "dist" / "index.js")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def port():
    """That of the "everything" server."""
    port = free_port()
    command = ["node", "--require", PROJECT / "loopback.cjs", program("server-everything"), "streamableHttp"]
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        yield port
        process.kill()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server, port):
    folder = tmp_path_factory.mktemp("gateway")
    memory = {
        "command": ["node", program("server-memory")],
        "env": {"MEMORY_FILE_PATH": str(folder / "notes")},
    }
    servers = {"notes": memory, "demo": {"url": f"http://127.0.0.1:{port}/mcp"}}
    runtimes = {"builtin": {}} | ({"oda": {"kind": "oda", "min_processes": 0}} if oda_installed() else {})
    config = configuration(model_server, rpc_timeout=PATIENCE) | {
        "mcp": {name: server | {"list_timeout": PATIENCE} for name, server in servers.items()},
        "runtimes": runtimes,
        "agents": {name: {"runtime": name, "mcp": list(servers)} for name in runtimes},
    }
    with Gateway(folder, config) as gateway:
        yield gateway


@pytest.fixture(params=["builtin", "oda"])
async def chat(request, gateway, new_chat, port):
    if request.param == "oda":
        oda_program()
    await until(lambda: listens(port))
    chat = await new_chat(gateway, request.param)

    async def has_both_servers():
        """The gateway may have tried the HTTP server before that was listening."""
        await chat.say("hello")
        return {"notes_read_graph", "demo_echo"} <= {tool["name"] for tool in (await chat.get())["tools"]}

    await until(has_both_servers)
    return chat


async def test_the_memory_server_over_stdio(gateway, chat, provider):
    entity = {"name": chat.id, "entityType": "session", "observations": ["It likes tea."]}
    request = await chat.ask("notes_create_entities", {"entities": [entity]})
    notes = gateway.folder / "notes"
    assert request["kind"] == "permission" and not (notes.exists() and chat.id in notes.read_text())
    await chat.call("permission/respond", requestId=request["requestId"], decision="allow_once")
    await chat.ended(request["turnId"])
    assert notes.read_text().count(chat.id) == 1

    await chat.say("What does it like?", Call("notes_open_nodes", {"names": [chat.id]}))
    assert json.loads(provider.requests[-1].results[0])["entities"] == [entity]
    await chat.check_log()


async def test_the_everything_server_over_http(gateway, chat, provider):
    calls = [
        Call("demo_get-sum", {"a": 2, "b": 3}),
        Call("demo_get-structured-content", {"location": "Chicago"}),
        Call("demo_get-resource-links", {"count": 1}),
        Call("demo_get-resource-reference", {}),
        Call("demo_get-sum", {"a": "two"}),
    ]
    for number, call in enumerate(calls):
        call.id = f"call_{number}"
    provider.reply(*calls)
    assert (await chat.say("go"))["stopReason"] == "completed"
    results = {message.get("tool_call_id"): message["content"] for message in provider.requests[-1].messages}
    total, weather, link, embedded, refusal = (results[call.id] for call in calls)
    assert total == "The sum of 2 and 3 is 5."
    assert "[resource link]" in link and "[resource demo://" in embedded
    assert "do not match its schema" in refusal
    details = [resolved["answer"].get("details") for resolved in await chat.events("request/resolved")]
    assert {"structuredContent": json.loads(weather)} in details

    await chat.say("Show me.", Call("demo_get-tiny-image"))
    answer = (await chat.events("request/resolved"))[-1]["answer"]
    assert [part["type"] for part in answer["content"]] == ["text", "image_url", "text"]
    assert "data:image/" in provider.requests[-1].raw.decode()
    assert "is left out" not in gateway.log
    await chat.check_log()
