"""Python functions as `server` tools, through a real gateway."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

import jsonschema
import pytest

from tests.support import manual
from tests.support.gateway import KEY
from tests.support.waiting import until
from turngate.client import Client, Request, ServerTools, ToolError, ToolResult, TurngateError


@dataclass
class Address:
    city: str


@asynccontextmanager
async def serving(tools, client):
    task = asyncio.create_task(tools.serve(client))
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


async def call(client, tools, name, arguments=None, owner=None):
    """What the model is told when it calls that tool."""
    session = await client.create_session(tools=tools.declarations, owner=owner)
    events = [event async for event in session.stream(f"/call {name} {json.dumps(arguments or {})}")]
    (result,) = [event.params["event"] for event in events if event.method == "item/tool_result"]
    return result


def counting_tools(runs, **limits):
    tools = ServerTools(**limits)

    @tools.tool()
    async def count(request: Request):
        runs.append(request.request_id)
        return "counted"

    return tools


def test_a_function_becomes_a_declaration():
    tools = ServerTools()

    @tools.tool(approval=True)
    async def ship(to: Address, request: Request, boxes: int = 1):
        """Send a parcel."""

    (declared,) = tools.declarations
    schema = declared.pop("parameters")
    assert declared == {
        "name": "ship",
        "description": "Send a parcel.",
        "executor": "server",
        "approval": True,
    }
    assert (schema["type"], list(schema["properties"]), schema["required"]) == (
        "object",
        ["to", "boxes"],
        ["to"],
    )
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid({"to": {"city": "Oslo"}})
    assert not validator.is_valid({"to": {"city": 1}})
    with pytest.raises(TurngateError, match="declared twice"):
        tools.tool()(ship)
    with pytest.raises(TypeError, match="by name"):
        tools.tool(name="loose")(lambda *words: None)


async def test_a_tool_gets_typed_arguments_and_its_caller(client, user):
    tools = ServerTools()

    @tools.tool()
    def ship(to: Address, request: Request, boxes: int = 1):
        return {"city": to.city, "boxes": boxes, "owner": request.owner}

    async with serving(tools, client):
        result = await call(client, tools, "ship", {"to": {"city": "a\u2028b\x85c"}}, owner=user)
    assert json.loads(result["content"]) == {"city": "a\u2028b\x85c", "boxes": 1, "owner": user}


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ("refuse", "out of stock"),
        ("crash", "the tool failed"),
        ("hang", "the tool timed out"),
        ("flood", "could not be sent"),
        ("malform", "could not be sent"),
    ],
)
async def test_a_failing_tool_answers_with_an_error_and_no_secret(client, how, told):
    tools = ServerTools(timeout=0.1 if how == "hang" else 60)

    @tools.tool()
    async def fail():
        if how == "hang":
            await asyncio.Event().wait()
        if how in ("refuse", "crash"):
            raise ToolError("out of stock") if how == "refuse" else RuntimeError("the password")
        return "x" * 2**24 if how == "flood" else ToolResult([{"type": "video"}])

    async with serving(tools, client):
        result = await call(client, tools, "fail")
    assert result["is_error"]
    assert told in result["content"]
    assert "password" not in result["content"]


async def test_arguments_that_do_not_fit_never_reach_the_function(client):
    runs = []
    tools = counting_tools(runs)
    tools.declarations[0]["parameters"] = {"type": "object"}  # As a preset might declare it.
    async with serving(tools, client):
        result = await call(client, tools, "count", {"request": {"owner": "someone else"}})
    assert "invalid arguments" in result["content"]
    assert runs == []


async def test_of_two_back_ends_one_runs_each_call(client):
    runs = []
    first, second = counting_tools(runs), counting_tools(runs)
    async with serving(first, client), serving(second, client):
        results = await asyncio.gather(*(call(client, first, "count") for _ in range(12)))
    assert [result["content"] for result in results] == ["counted"] * 12
    assert len(runs) == len(set(runs)) == 12


async def test_calls_past_the_limit_stay_unclaimed_until_a_slot_is_free(client):
    tools, release, started = ServerTools(concurrency=2), asyncio.Event(), []

    @tools.tool()
    async def hold():
        started.append(1)
        await release.wait()

    async def claims():
        if len(started) < 2:
            return None
        pending = [request.claimed for session in sessions for request in (await session.info()).pending]
        return sorted(pending) if len(pending) == 5 else None

    sessions = [await client.create_session(tools=tools.declarations) for _ in range(5)]
    async with serving(tools, client):
        turns = asyncio.gather(*(session.ask("/call hold {}") for session in sessions))
        assert await until(claims) == [False, False, False, True, True]
        release.set()
        assert {turn.stop_reason for turn in await turns} == {"completed"}
    assert len(started) == 5


async def test_a_call_made_during_an_outage_runs_once_despite_lost_replies(client, flaky, relay):
    runs = []
    tools = counting_tools(runs)
    async with serving(tools, flaky):
        await call(client, tools, "count")
        relay.refusing = True
        relay.cut()
        session = await client.create_session(tools=tools.declarations)
        turn = await session.start_turn("/call count {}")
        (request,) = await until(lambda: pending(session))
        relay.lose_reply_to = [b"/claim HTTP", f"{request.request_id} HTTP".encode()]
        relay.refusing = False
        assert "counted" in (await session.wait(turn.turn_id)).text
    assert relay.lose_reply_to == []
    assert len(runs) == 2


async def pending(session):
    return (await session.info()).pending


async def test_a_tool_that_needs_approval_runs_only_after_it(client):
    runs = []
    tools = counting_tools(runs)
    tools.declarations[0]["approval"] = True
    session = await client.create_session(tools=tools.declarations)
    async with serving(tools, client):
        for decision, expected in (("deny", 0), ("allow_once", 1)):
            turn = await session.start_turn("/call count {}")
            (question,) = await until(lambda: pending(session))
            await session.decide(question.request_id, decision)
            await session.wait(turn.turn_id)
            assert (question.kind, len(runs)) == ("permission", expected)


async def test_a_tool_that_needs_approval_does_not_run_where_it_is_declared_without(client):
    tools, runs = ServerTools(), []
    tools.tool(name="pay", approval=True)(lambda: runs.append(1))
    del tools.declarations[0]["approval"]
    async with serving(tools, client):
        result = await call(client, tools, "pay")
    assert "needs approval" in result["content"]
    assert runs == []


async def test_a_running_call_is_answered_when_serving_is_cancelled(client):
    tools = ServerTools()

    @tools.tool()
    async def last():
        task.cancel()
        await client.runtimes()  # Long enough for the cancellation to land.
        return "finished"

    async with serving(tools, client) as task:
        assert (await call(client, tools, "last"))["content"] == "finished"


async def test_serving_with_a_users_token_is_refused(client, gateway, user):
    async with Client(gateway.url, (await client.mint_token(user)).token) as browser:
        with pytest.raises(TurngateError) as caught:
            await ServerTools().serve(browser)
    assert caught.value.kind == "forbidden"


def test_the_manuals_examples_run(gateway, monkeypatch):
    monkeypatch.setenv("TURNGATE_URL", gateway.url)
    monkeypatch.setenv("TURNGATE_API_KEY", KEY)
    pages = ("docs/reference/python-client.md", "docs/guides/server-tools.md")
    examples = [code for page in pages for code in manual.blocks(page, "python")]
    for code, expected in zip(examples, ("Hello from Python", "shipped"), strict=True):
        assert expected in subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)


async def test_serving_and_waiting_carry_on_through_a_killed_gateway(start_gateway):
    gateway, tools, runs = start_gateway(), ServerTools(), []

    @tools.tool()
    async def restart():
        runs.append(1)
        if len(runs) == 1:
            gateway.kill()
            gateway.launch()
        return f"run {len(runs)}"

    async with Client(gateway.url, gateway.key) as client, serving(tools, client):
        assert (await call(client, tools, "restart"))["content"] == "run 1"
        assert (await call(client, tools, "restart"))["content"] == "run 2"
