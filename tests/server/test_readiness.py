"""`/readyz` says whether to send work here, and `/healthz` only that the process serves."""

import asyncio

from tests.support.gateway import KEY, provider_config
from tests.support.metrics import metric
from tests.support.postgres import Postgres
from tests.support.provider import Gate
from tests.support.waiting import until


async def probes_show(gateway, *statuses):
    async def shown():
        replies = [await gateway.request("GET", path, token=None) for path in ("/healthz", "/readyz")]
        return tuple(reply.status_code for reply in replies) == statuses and replies[1].json()

    return await until(shown)


async def test_it_is_not_ready_while_it_drains(start_gateway, provider):
    gateway = start_gateway(provider_config(provider))
    provider.reply("first", gate := Gate(), " half")
    turn = asyncio.create_task(gateway.turn((await gateway.create(ephemeral=True))["id"], "go"))
    await gate.reached()
    await probes_show(gateway, 200, 200)
    gateway.process.terminate()
    assert "shutting down" in (await probes_show(gateway, 200, 503))["detail"]
    gate.open()
    assert (await turn)["text"] == "first half"


async def test_readiness_and_its_metric_follow_the_store(start_gateway):
    async def store_is(up):
        async def shown():
            return await metric(gateway, "turngate_store_up") == up

        await until(shown)

    with Postgres() as postgres:
        config = {
            "database_url": postgres.new_database(),
            "auth": {"api_keys": [KEY]},
            "limits": {"lease": 8},
        }
        gateway = start_gateway(config)
        await probes_show(gateway, 200, 200)
        postgres.stop()
        assert "store" in (await probes_show(gateway, 200, 503))["detail"]
        await store_is(0)  # though it has nothing to commit
        postgres.start()
        await probes_show(gateway, 200, 200)
        await store_is(1)
        gateway.stop()
