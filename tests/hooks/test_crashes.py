"""A gateway that is killed or stopped while the application's code runs."""

import asyncio

import httpx
import pytest

from tests.hooks.served import Guarded
from tests.support.chat import Chat
from tests.support.waiting import until

REFUND = '/call refund {"sum": 5}'


@pytest.fixture
def gateway(tmp_path):
    config = {"agents": {"default": {"server_tools": ["refund"]}}, "limits": {"hook_timeout": 600}}
    with Guarded(tmp_path, config) as gateway:
        yield gateway


async def test_a_crash_in_either_hook_loses_and_doubles_nothing(gateway):
    chat = Chat(gateway, None, (await gateway.create())["id"])
    in_turn, in_tool = gateway.hold("turn"), gateway.hold("tool")
    starting = asyncio.create_task(chat.start(REFUND, idempotencyKey="k"))
    await until(gateway.notes)
    gateway.kill()
    with pytest.raises(httpx.TransportError):
        await starting
    in_turn.unlink()
    gateway.start()
    assert await chat.events() == []

    turn_id = await chat.start(REFUND, idempotencyKey="k")
    await until(lambda: "tool refund 5" in gateway.notes())
    gateway.kill()
    in_tool.unlink()
    gateway.start()
    assert await chat.start(REFUND, idempotencyKey="k") == turn_id
    assert (await chat.ended(turn_id))["text"] == "refunded"
    assert gateway.notes() == [f"turn {REFUND}"] * 2 + ["tool refund 5"] * 2 + ["refund 5"]
    await chat.check_log()


async def test_a_function_that_a_crash_cut_short_is_not_run_again(gateway):
    chat = Chat(gateway, None, (await gateway.create())["id"])
    gateway.hold("refund")
    turn_id = await chat.start(REFUND)
    await until(lambda: "refund 5" in gateway.notes())
    gateway.kill()
    gateway.start()
    await chat.ended(turn_id)
    assert (await chat.outcomes(), gateway.notes().count("refund 5")) == (["unknown"], 1)


async def test_a_plain_hook_that_never_returns_does_not_hold_up_the_exit(tmp_path):
    with Guarded(tmp_path, {"limits": {"hook_timeout": 0.1}}) as gateway:
        gateway.hold("turn")
        chat = Chat(gateway, None, (await gateway.create())["id"])
        assert (await chat.refused("turn/start", input="hi")).kind == "internal"
        assert gateway.stop() == 0
        assert "before_turn timed out" in gateway.log
        (tmp_path / "stderr").write_text("")  # The traceback in it is expected.
