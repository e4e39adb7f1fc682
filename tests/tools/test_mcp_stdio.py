"""A stdio server that is slow, dead or babbling costs only its own tools, and comes back by itself."""

import asyncio
import json
import sys
import time

import pytest

from tests.support.processes import is_running
from tests.support.waiting import until
from tests.tools.rig import ANN, scripted, tool
from turngate.sessions.toolsets import ToolsetError
from turngate.tools.mcp import connection

TEXT = "result = {'content': [{'type': 'text', 'text': %s}]}"
NOTIFY = "send(method='notifications/tools/list_changed')"


GROWING_SERVER = """
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("growing")

@server.tool()
async def act(context: Context) -> str:
    server.add_tool(lambda: "new", name="new")
    await context.notify_tools_changed()
    return context.protocol_version

server.run()
"""


@pytest.fixture
def script(tmp_path):
    return lambda **script: scripted(tmp_path / "script.json", **script)


@pytest.mark.parametrize(
    ("on_list", "reason"),
    [
        ("sys.exit('no database')", "it exited with status 1; its stderr ends: no database"),
        ("while True: print('garbage')", "more than 10000 lines"),
        (f"while True: {NOTIFY}", "more than 10000 lines"),
        ("while True: send(id=1, method='ping')", "more than 10000 lines"),
        ("while True: sys.stdout.write('x' * 65536)", "a message of more than 8388608 bytes"),
        ("result['tools'] = [[]] * 300_000", "a message whose JSON has more than 250000 values"),
        ("result['nextCursor'] = 'more'", "more than 100 pages"),
        ("result['tools'] = [7] * 10001", "it lists more than 10000 tools"),
        ("result['tools'] = [{'name': f't{n}', 'inputSchema': {}} for n in range(5000)]", "in mcp.s.tools"),
        (
            "result['tools'] = [{'name': c, 'inputSchema': {'title': c * 60000}} for c in 'abcdefghi']",
            "bytes",
        ),
        ("result['tools'] = 'many'", "not valid MCP"),
        ("result = None", "its answer was an error: no such thing"),
    ],
)
async def test_a_broken_server_is_reported_and_tried_again(new_rig, script, caplog, on_list, reason):
    rig = new_rig(**script(on_list=on_list))
    assert await rig.names() == []
    assert "MCP server 's': its tools are unavailable" in caplog.text and reason in caplog.text
    script()
    assert await until(rig.names) == ["s_act"]


async def test_a_missing_program_is_named(new_rig, caplog):
    rig = new_rig(command=["no-such-mcp-server"])
    assert await rig.names() == []
    assert "the program 'no-such-mcp-server' was not found" in caplog.text
    with pytest.raises(ToolsetError, match="unavailable") as raised:
        await rig.call()
    assert not raised.value.may_have_run


async def test_turns_go_on_without_a_slow_server_until_it_answers(new_rig, script, caplog, tmp_path):
    wait = f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.02)"
    rig = new_rig(**script(on_list=wait), list_timeout=0.2)
    assert await rig.names() == await rig.names() == []
    assert caplog.text.count("it is slow to list its tools") == 1
    (tmp_path / "go").touch()
    assert await until(rig.names) == ["s_act"]


async def test_a_server_that_hangs_is_replaced(new_rig, script, caplog, monkeypatch):
    monkeypatch.setattr(connection, "LIST_MAX_AGE", 0)
    rig = new_rig(**script(), list_timeout=0.5)
    pid = int((await rig.call(do=TEXT % "str(os.getpid())")).content)
    script(on_list=f"if os.getpid() == {pid}: time.sleep(600)")
    assert int((await rig.call(do=TEXT % "str(os.getpid())")).content) != pid
    assert "it did not list its tools in 0.5 seconds" in caplog.text
    await until(lambda: not is_running(pid))


async def test_a_server_that_is_busy_with_a_call_keeps_its_tools(new_rig, script, monkeypatch, tmp_path):
    rig, go = new_rig(**script(), list_timeout=0.2), tmp_path / "go"
    busy = await rig.toolset.connect(ANN)
    call = asyncio.create_task(rig.call(do=f"while not os.path.exists({str(go)!r}): time.sleep(0.02)"))
    await until(lambda: busy.calls)
    monkeypatch.setattr(connection, "LIST_MAX_AGE", 0)
    assert await rig.names() == ["s_act"]
    go.touch()
    assert (await call).content == "ok"


async def test_bad_tools_are_left_out_one_by_one(new_rig, script, caplog):
    bad = [
        tool(""),
        tool("line\nbreak"),
        tool("good"),
        tool("text", inputSchema={"type": "string"}),
        tool("invalid", inputSchema={"properties": {"a": {"type": "nonsense"}}}),
        tool("dangling", inputSchema={"properties": {"a": {"$ref": "#/$defs/missing"}}}),
        tool("huge", description="x" * 70_000),
        {"name": "schemaless"},
        {"name": ["list"]},
        None,
    ]
    odd = [tool("files/read it", inputSchema={}, outputSchema=7, annotations={"readOnlyHint": "yes"})]
    rig = new_rig(**script(tools=[tool("good"), *bad, *odd]))
    assert await rig.names() == ["s_good", "s_files/read it"]
    assert caplog.text.count("is left out") == len(bad)
    assert rig.toolset.tools(ANN)[1].approval is True
    assert (await rig.call("files/read it")).content == "ok"


async def test_chosen_tools_are_found_among_thousands(new_rig, script, caplog):
    rig = new_rig(**script(tools=[tool(f"t{n}") for n in range(5000)]), tools="t4999, typo")
    assert await rig.names() == ["s_t4999"]
    assert "it has no usable tool 'typo'" in caplog.text


async def test_a_change_is_followed_in_the_revision_with_subscriptions(new_rig, monkeypatch):
    monkeypatch.setattr(connection, "LIST_MAX_AGE", 600)
    rig = new_rig(command=[sys.executable, "-c", GROWING_SERVER])
    assert await rig.names() == ["s_act"]
    assert (await rig.call()).content == "2026-07-28"

    async def has_grown():
        return await rig.names() == ["s_act", "s_new"]

    await until(has_grown)


async def test_a_reported_change_is_followed(new_rig, script):
    rig = new_rig(**script(tools=[tool("act"), tool("look", annotations={"readOnlyHint": True})]))
    await rig.names()
    script(tools=[tool("look"), tool("new")])
    await rig.call(do=NOTIFY)
    assert await rig.names() == ["s_look", "s_new"]
    for name, read in (("act", False), ("look", True)):
        with pytest.raises(ToolsetError, match="withdrawn or changed"):
            await rig.call(name, read=read)


@pytest.mark.parametrize(
    "noise",
    ["print('Starting…\\n{\\n[1]\\n')", "sys.stdout.buffer.write(b'\\xff\\n')", "os.write(2, b'e' * 2**20)"],
)
async def test_noise_is_skipped(new_rig, script, noise):
    assert (await new_rig(**script()).call(do=noise)).content == "ok"


async def test_a_flood_on_stderr_is_slowed_down(new_rig, script):
    flood = (
        "end, n = time.monotonic() + 0.3, 0\nwhile time.monotonic() < end: n += os.write(2, b'e' * 65536)\n"
    )
    began = time.monotonic()
    written = int((await new_rig(**script()).call(do=flood + TEXT % "str(n)")).content)
    assert written < 10 * 2**20 * (time.monotonic() - began)


@pytest.mark.parametrize("do", ["os._exit(3)", TEXT % "'x' * 9 * 2**20", "result = {'content': 7}"])
async def test_a_call_with_no_usable_answer_may_have_run_and_is_not_repeated(new_rig, script, tmp_path, do):
    rig, runs = new_rig(**script()), tmp_path / "runs"
    with pytest.raises(ToolsetError) as raised:
        await rig.call(do=f"print('ran', file=open({str(runs)!r}, 'a'), flush=True)\n{do}")
    assert raised.value.may_have_run
    await until(rig.names)
    assert (await rig.call()).content == "ok"
    assert runs.read_text() == "ran\n"


async def test_a_result_sent_just_before_an_exit_counts(new_rig, script):
    leave = "sys.stdin = None; flush = sys.stdout.flush; sys.stdout.flush = lambda: (flush(), os._exit(0))"
    assert (await new_rig(**script()).call(do=leave)).content == "ok"


async def test_a_json_rpc_error_is_an_error_result(new_rig, script):
    answer = await new_rig(**script()).call(do="result = None")
    assert (answer.content, answer.is_error) == ("no such thing", True)


async def test_the_environment_is_minimal_and_its_values_are_secret(new_rig, script, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "the gateway's own")
    env = {"TOKEN": "secret-of-the-server", "PORT": 8080}
    seen = json.loads(
        (await new_rig(**script(), env=env).call(do=TEXT % "json.dumps(dict(os.environ))")).content
    )
    assert (seen["TOKEN"], seen["PORT"]) == ("secret-of-the-server", "8080")
    assert "PATH" in seen and not {"OPENAI_API_KEY", "PYTEST_CURRENT_TEST"} & seen.keys()
    await new_rig(command=[sys.executable, "-c", "import os; exit(os.environ['TOKEN'])"], env=env).names()
    assert "its stderr ends: [key]" in caplog.text
