"""`before_tool`, on a gateway in the test's own process."""

import asyncio

import pytest

from tests.support.waiting import until
from turngate import Refused, Settings, testing
from turngate.client import ServerTools, TurngateError
from turngate.testing import call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    tools = ServerTools()

    @tools.tool()
    async def refund(sum: int) -> str:
        paid.append(sum)
        return "refunded"

    @tools.tool(approval=True)
    async def wire(sum: int) -> str:
        paid.append(sum)
        return "wired"

    return tools


async def before_tool(call):
    if call.args["sum"] > 1000:
        raise Refused("Over 1000 needs a manager.")
    call.approval = call.args["sum"] > 100


async def asked(session):
    async def pending():
        return [request for request in (await session.info()).pending if request.kind == "permission"]

    [request] = await until(pending)
    return request


def last_result(gateway):
    return gateway.model_requests[-1]["messages"][-1]["content"]


async def test_it_denies_or_adds_an_approval_that_no_grant_or_edit_gets_round(tools, paid):
    script = [call("refund", sum=5000), "No."]
    script += [
        call("wire", sum=1),
        call("wire", sum=2),
        call("wire", sum=200),
        call("wire", sum=300),
        "Done.",
    ]
    async with testing.gateway(script, tools=tools, before_tool=before_tool) as gateway:
        session = await gateway.client.create_session(tools=tools.declarations)
        await session.ask("a lot")
        assert "denied by the application: Over 1000 needs a manager." in last_result(gateway)

        turn = await session.start_turn("four")
        first = await asked(session)  # The hook's `approval = False` has waived nothing.
        assert (first.args, paid) == ({"sum": 1}, [])
        await session.decide(first.request_id, "allow_always")
        third = await asked(session)
        assert (third.args, paid) == ({"sum": 200}, [1, 2])

        with pytest.raises(TurngateError, match="needs a manager") as caught:
            await session.decide(third.request_id, "allow_once", args={"sum": 9999})
        assert caught.value.kind == "refused"
        await session.decide(third.request_id, "allow_always", args={"sum": 150})
        fourth = await asked(session)
        assert fourth.args == {"sum": 300}
        await session.decide(fourth.request_id, "deny")
        await session.wait(turn.turn_id)
        assert paid == [1, 2, 150]


async def test_a_hook_that_fails_stops_the_call(tools, paid, caplog):
    async def broken(call):
        match int(call.args["sum"]):
            case 1:
                raise KeyError("hunter2")
            case 2:
                await asyncio.Event().wait()
            case 3:
                call.args["sum"] = 0
            case 4:
                return False
        return None

    script = [[call("refund", sum=number) for number in (1, 2, 3, 4, 5, "six")], "Done."]
    settings = Settings(limits={"hook_timeout": 0.1})
    async with testing.gateway(script, settings=settings, tools=tools, before_tool=broken) as gateway:
        session = await gateway.client.create_session(tools=tools.declarations)
        await session.ask("go")
        messages = str(await session.messages())
    assert paid == [5] and messages.count("do not match its schema") == 1
    assert messages.count("could not check this call") == 4 and "hunter2" not in messages
    assert "hunter2" in caplog.text and "cannot change args" in caplog.text


async def test_an_interrupt_cancels_the_hook_and_its_call(tools, paid):
    stages = []

    async def slow(call):
        stages.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            stages.append("ended")

    async with testing.gateway([call("refund", sum=1)], tools=tools, before_tool=slow) as gateway:
        session = await gateway.client.create_session(tools=tools.declarations)
        turn = await session.start_turn("go")
        await until(lambda: stages)
        await session.interrupt()
        assert (await session.wait(turn.turn_id)).stop_reason == "interrupted"
        await until(lambda: stages == ["began", "ended"])
    assert paid == []
