"""The assistant's tests. Run `pytest` in this folder: they need no model, key or server."""

from unittest.mock import AsyncMock

import assistant
import orders
import pytest

from turngate import testing
from turngate.client import TurngateError


@pytest.fixture(autouse=True)
def pay_back(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "DATABASE", tmp_path / "shop.db")
    monkeypatch.setattr(orders, "pay_back", AsyncMock())
    return orders.pay_back


async def test_a_card_number_never_reaches_the_model_and_the_orders_do():
    async with testing.gateway(["It is paid."], app=assistant.gateway) as gateway:
        session = await gateway.client.create_session(agent="shop", owner="bob")
        with pytest.raises(TurngateError, match="keep card numbers out"):
            await session.ask("My card is 4242 4242 4242 4242")
        await session.ask("How is my order?")
    sent = str(gateway.model_requests)
    assert "Order 201: Pen" in sent
    assert "4242" not in sent and "Desk" not in sent


async def test_a_small_refund_is_paid_once_and_followed_up(pay_back):
    script = [testing.call("refund", order=order) for order in (103, 103, 201)]
    async with testing.gateway([*script, "Done."], app=assistant.gateway) as gateway:
        session = await gateway.client.create_session(agent="shop", owner="ann")
        await session.ask("Refund the mug twice, and the pen")
        assert len((await session.info()).scheduled_turns) == 1
    pay_back.assert_awaited_once_with(103)
    assert orders.of("ann")[103]["status"] == "refunded"


async def test_a_large_refund_waits_for_approval(pay_back):
    script = [testing.call("refund", order=101), "As you wish."]
    async with testing.gateway(script, app=assistant.gateway) as gateway:
        session = await gateway.client.create_session(agent="shop", owner="ann")
        async for event in session.stream("Refund the desk"):
            if event.method == "item/permission_request":
                await session.decide(event.params["event"]["request_id"], "deny")
    pay_back.assert_not_awaited()
