"""Prices, and what the operator reads of them."""

import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from tests.support.gateway import KEY, provider_config
from tests.support.provider import Usage
from tests.support.refusals import refused
from turngate.client import Client
from turngate.settings import Provider


async def test_a_turn_costs_what_its_model_did_then(start_gateway, provider):
    config = provider_config(provider) | {"auth": {"api_keys": [KEY]}}
    prices = config["providers"]["main"]["prices"] = {
        "scripted": {"input": 2, "cached_input": 0.5, "output": 10}
    }
    gateway = start_gateway(config)
    provider.reply("Hi", Usage(1000, 100, cached=400))
    await gateway.turn((await gateway.create(owner="ann", attributes={"tenant": "acme"}))["id"], "Hello")
    await gateway.turn((await gateway.create(model="demo/echo"))["id"], "Hello")
    gateway.stop()
    prices["scripted"]["input"] = 9
    gateway.start()

    async with Client(gateway.url, KEY) as client:
        first, second = [entry async for entry in client.usage()]
        assert (first.cost, second.cost) == (0.0024, None)
        for group_by, key in (("owner", "ann"), ("attributes.tenant", "acme")):
            groups = await client.usage_summary(group_by)
            assert [(each.key, each.turns, each.cost) for each in groups] == [
                (key, 1, 0.0024),
                (None, 1, None),
            ]
        day = (await client.usage_summary(since=first.at.date()))[0]
        assert (day.key, day.cached_tokens) == (first.at.date().isoformat(), 400)
        assert await client.usage_summary("model", since=datetime.now(UTC) + timedelta(seconds=1)) == []
    assert await gateway.get("/v1/usage/summary?since=2020-01-01&until=2020-01-31T09:00:00+01:00") == {
        "groups": []
    }
    for query in (
        "groupBy=tenant",
        "since=yesterday",
        "since=2030-01-02&until=2030-01-01",
        "from=2030-01-01",
    ):
        response = await gateway.request("GET", f"/v1/usage/summary?{query}")
        refused(response, 422, "invalid_request", query.partition("=")[0])


def test_a_model_id_may_have_dots_and_a_price_must_be_whole():
    text = "[prices.gpt-4]\ninput = 1\noutput = 2\n[prices.gpt-4.1]\ninput = 3\noutput = 4"
    prices = Provider(**tomllib.loads(text)).prices
    assert {model: price.input for model, price in prices.items()} == {"gpt-4": 1, "gpt-4.1": 3}
    for price, cause in (({"input": 1}, "output"), ({"input": -1, "output": 1}, "input"), (2, "small")):
        with pytest.raises(ValidationError, match=cause):
            Provider(prices={"small": price})
