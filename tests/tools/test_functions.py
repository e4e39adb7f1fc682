"""An application's `ServerTools`, run inside the gateway."""

import asyncio

import pytest

from tests.support.waiting import until
from turngate import Settings, create_app, running, testing
from turngate.client import Client, Request, ServerTools, ToolError, ToolResult, TurngateError
from turngate.protocol.errors import StartupError
from turngate.testing import call


def preset(*names, **more):
    return Settings(agents={"default": {"server_tools": list(names), **more}})


async def pending(session):
    async def requests():
        return (await session.info()).pending

    return await until(requests)


async def test_a_preset_declares_them_and_they_behave_as_they_do_over_http():
    tools = ServerTools()

    @tools.tool(capability="read")
    def whose(request: Request) -> ToolResult:
        """Say whose session this is."""
        return ToolResult(f"{request.owner} {request.attributes} {request.args}", context="newer context")

    @tools.tool()
    async def fail(kind: str) -> str:
        raise ToolError("no such order") if kind == "known" else RuntimeError("hunter2")

    @tools.tool()
    async def unlisted() -> None: ...

    script = [[call("whose"), call("fail", kind="known"), call("fail", kind="other")], "Done."]
    async with testing.gateway(script, settings=preset("whose", "fail"), tools=tools) as gateway:
        session = await gateway.client.create_session(owner="ann", attributes={"tenant": "a"})
        assert (await session.info()).tools == tools.declarations[:2]
        await session.ask("go")
        results = [m["content"] for m in gateway.model_requests[-1]["messages"] if m["role"] == "tool"]
        assert "newer context" in str(gateway.model_requests[-1])
    for expected in ("ann {'tenant': 'a'} {}", "no such order", "may have had its effect"):
        assert expected in str(results)
    assert "hunter2" not in str(results)


async def test_an_older_declaration_waives_no_approval_and_no_client_takes_the_call():
    tools, release = ServerTools(), asyncio.Event()

    @tools.tool(approval=True)
    async def refund() -> str:
        await release.wait()
        return "refunded"

    async with testing.gateway([call("refund"), "Done."], tools=tools) as gateway:
        session = await gateway.client.create_session(tools=[{"name": "refund", "executor": "server"}])
        turn = await session.start_turn("go")
        [request] = await pending(session)
        assert request.kind == "permission"
        await session.decide(request.request_id, "allow_once")
        [request] = await pending(session)
        with pytest.raises(TurngateError, match="runs tool 'refund' itself"):
            await session.answer(request.request_id, "forged")
        release.set()
        assert (await session.wait(turn.turn_id)).text == "Done."


async def test_an_interrupted_function_finishes_even_in_a_drain_and_waiting_calls_are_unclaimed(tmp_path):
    tools, stages, release = ServerTools(concurrency=1), [], asyncio.Event()

    @tools.tool()
    async def refund(request: Request) -> None:
        stages.append("began")
        await release.wait()
        with pytest.raises(TurngateError, match="shutting down"):  # At once, and not after its `patience`.
            await client.create_session()
        stages.append("ended")

    app = create_app(preset("refund").model_copy(update={"data_dir": tmp_path}), tools=tools)
    client = Client(app=app, patience=3600)
    async with running(app):
        first, second = await client.create_session(), await client.create_session()
        await first.start_turn("/call refund {}")
        await until(lambda: stages)
        await second.start_turn("/call refund {}")
        assert [request.claimed for request in await pending(second)] == [False]
        await first.interrupt()
        resources = app.state.gateway.resources
        releasing = asyncio.create_task(
            until(lambda: resources.draining and not app.state.gateway.registry.resident)
        )
        releasing.add_done_callback(lambda _: release.set())
    assert stages == ["began", "ended"]


async def test_a_name_that_the_application_lacks_stops_start_up(tmp_path):
    tools = ServerTools()
    tools.tool(name="refund")(lambda: None)
    with pytest.raises(
        StartupError, match=r"agents.default.server_tools: no tool 'refnd' \(there is: refund\)"
    ):
        async with testing.gateway(settings=preset("refnd"), tools=tools):
            pass
    with pytest.raises(ValueError, match="both tools and server_tools"):
        preset("refund", tools=[{"name": "refund"}])
    with pytest.raises(TypeError, match="ServerTools, not list"):
        create_app(Settings(), tools=tools.declarations)
