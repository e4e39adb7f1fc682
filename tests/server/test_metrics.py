"""What Prometheus is told."""

import sys

import pytest

from tests.support.gateway import KEY, provider_config
from tests.support.metrics import metric, samples
from tests.support.provider import Call, Gate, HttpError, Pause, Usage
from tests.support.waiting import until


@pytest.fixture
def gateway(start_gateway, provider):
    return start_gateway({**provider_config(provider), "auth": {"api_keys": [KEY]}})


async def becomes(gateway, value, name, **labels):
    async def reached():
        return await metric(gateway, name, **labels) == value

    await until(reached)


async def test_only_the_operator_reads_them(gateway):
    tokens = (None, await gateway.token("ann"), KEY)
    assert [(await gateway.request("GET", "/metrics", token=t)).status_code for t in tokens] == [
        401,
        403,
        200,
    ]


async def test_counters_and_gauges_start_at_zero_so_that_a_first_change_shows(gateway):
    found = {(s.name, *s.labels.values()): s.value for s in await samples(gateway)}
    assert found["turngate_turns_total", "default", "error"] == 0
    assert found["turngate_tokens_total", "default", "prompt"] == 0
    assert found["turngate_sockets", "websocket"] == found["turngate_sockets", "sse"] == 0
    assert found["turngate_store_up",] == 1
    assert not [name for name, *_ in found if name.endswith("_created")]


async def test_a_turn_is_timed_and_its_usage_counted(gateway, provider):
    provider.reply(Pause(0.2), "Let me look.", Call("click"), Usage(prompt=30, completion=4))
    provider.reply("Done.", Usage(prompt=50, completion=7))
    provider.reply(HttpError(400, "no"))
    session_id = (await gateway.create(tools=[{"name": "click"}]))["id"]
    async with gateway.socket(session_id) as socket:
        await socket.call("turn/start", input="go")
        request_id = (await socket.next("item/tool_request"))["event"]["request_id"]
        await socket.call("tool/respond", requestId=request_id, content="ok")
        await socket.next("turn/completed")
    await gateway.turn(session_id, "and fail")

    for name, count in (("queue_wait", 2), ("first_token", 1), ("tool", 1)):
        assert await metric(gateway, f"turngate_{name}_seconds_count") == count
    assert await metric(gateway, "turngate_first_token_seconds_sum") >= 0.2
    assert await metric(gateway, "turngate_tool_seconds_sum") > 0
    assert await metric(gateway, "turngate_store_lag_seconds_count") >= 4
    for stop_reason in ("completed", "error"):
        assert await metric(gateway, "turngate_turns_total", runtime="default", stop_reason=stop_reason) == 1
    assert await metric(gateway, "turngate_tokens_total", type="prompt") == 80
    assert await metric(gateway, "turngate_tokens_total", type="completion") == 11


async def test_sessions_and_sockets_come_and_go(gateway):
    session_id = (await gateway.create())["id"]
    path = f"/v1/sessions/{session_id}"
    async with gateway.socket(session_id), gateway.socket(session_id), gateway.sse(path + "/events"):
        assert await metric(gateway, "turngate_sockets", transport="websocket") == 2
        assert await metric(gateway, "turngate_sockets", transport="sse") == 1
    await becomes(gateway, 0, "turngate_sockets")
    assert await metric(gateway, "turngate_sessions") == 1
    await gateway.ok("DELETE", path)
    assert await metric(gateway, "turngate_sessions") == 0


async def test_the_pool_shows_its_processes_queue_and_losses(start_gateway, provider):
    strict = [sys.executable, "-m", "turngate", "runtime", "--strict"]
    runtime = {"kind": "jan", "command": strict, "max_processes": 1}
    gateway = start_gateway({**provider_config(provider), "runtimes": {"single": runtime}})
    provider.reply("first", gate := Gate())
    ids = [(await gateway.create())["id"] for _ in range(2)]
    await gateway.turn(ids[0], "go", wait=False)
    await gate.reached()
    await gateway.turn(ids[1], "go", wait=False)
    for name in ("processes", "turns", "waiting"):
        await becomes(gateway, 1, f"turngate_pool_{name}", runtime="single")
    await gateway.kill_runtimes()
    await becomes(gateway, 1, "turngate_pool_restarts_total")
    await becomes(gateway, 0, "turngate_pool_waiting")


async def test_no_caller_can_add_a_series(gateway):
    async def series():
        return {(sample.name, *sample.labels.values()) for sample in await samples(gateway)}

    before = await series()
    for user in ("ann", "bob"):
        token = await gateway.token(user)
        session = await gateway.create(token=token, tools=[{"name": f"tool_of_{user}"}])
        async with gateway.socket(session["id"], token=token):
            await gateway.turn(session["id"], "hello", token=token)
        await gateway.request("GET", f"/{user}", token=token)
    await gateway.turn((await gateway.create(model="main/unlisted"))["id"], "hello")
    assert await series() == before
