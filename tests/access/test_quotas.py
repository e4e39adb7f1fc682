"""Each per-user limit, and the ways that might lead round it."""

import asyncio
import sys
from contextlib import AsyncExitStack

import pytest

from tests.support.gateway import KEY
from tests.support.provider import Call, Gate, Usage
from tests.support.refusals import over_quota, upgrade
from tests.support.waiting import until

SESSIONS, RUNNING, SOCKETS, BYTES, TOKENS, STEPS = 4, 2, 2, 400_000, 10_000, 6
WAITING = {
    "auth": {"api_keys": [KEY]},
    "agents": {"default": {}, "waits": {"tools": [{"name": "wait"}]}},
}
CONFIG = {
    "limits": {
        "sessions_per_user": SESSIONS,
        "running_turns_per_user": RUNNING,
        "sockets_per_user": SOCKETS,
        "bytes_per_user": BYTES,
        "tokens_per_day": TOKENS,
        "steps_per_turn": STEPS,
    },
    "agents": {
        **WAITING["agents"],
        "scripted": {"model": "main/scripted", "tools": [{"name": "wait"}], "subagents": True},
    },
}
SSE = {"Accept": "text/event-stream"}


async def new(gateway, token, agent="waits", **body):
    return (await gateway.create(token=token, agent=agent, **body))["id"]


async def post(gateway, token, session_id, route, **body):
    return await gateway.request("POST", f"/v1/sessions/{session_id}/{route}", body, token=token)


async def busy(gateway, token):
    """A new session whose turn waits for a tool."""
    session_id = await new(gateway, token)
    await gateway.turn(session_id, "/call wait {}", token=token, wait=False)
    await gateway.pending(session_id)
    return session_id


def statuses(responses):
    return sorted(response.status_code for response in responses)


def asked(model, marker):
    return [request for request in model.requests if any(marker in text for text in request.texts("user"))]


async def test_sessions_count_forks_and_ephemeral_ones_even_all_at_once(gateway, user, token):
    first = await new(gateway, token, ephemeral=True)
    ways = [
        lambda: gateway.request("POST", "/v1/sessions", token=token),
        lambda: gateway.request("POST", "/v1/sessions", {"ephemeral": True}, token=token),
        lambda: post(gateway, token, first, "fork"),
    ]
    assert statuses(await asyncio.gather(*(way() for way in ways * 3))) == [201] * 3 + [429] * 6
    for way in ways:
        over_quota(await way(), "sessions_per_user")
    await gateway.ok("DELETE", f"/v1/sessions/{first}", token=token)
    await new(gateway, token)
    await gateway.create(owner=user)


async def test_running_turns_are_counted_across_sessions_and_tokens(gateway, user, token):
    sessions = {await new(gateway, token): await gateway.token(user) for _ in range(SESSIONS)}
    body = {"input": "/call wait {}", "ifBusy": "queue"}
    responses = await asyncio.gather(*(post(gateway, t, s, "turns", **body) for s, t in sessions.items()))
    assert statuses(responses) == [202] * RUNNING + [429] * (SESSIONS - RUNNING)
    by_status = {response.status_code: s for s, response in zip(sessions, responses, strict=True)}
    running, idle = by_status[202], by_status[429]
    over_quota(await post(gateway, token, idle, "turns", **body), "running_turns_per_user")
    async with gateway.socket(idle, token=await gateway.token(user, sessionId=idle)) as socket:
        error = await socket.refused("turn/start", input="hello")
        assert (error.kind, error.code) == ("quota", -32001)
        assert socket.replies[-1]["error"]["data"]["retryAfter"] >= 1
    assert (await gateway.turn(idle, "the operator's call"))["stopReason"] == "completed"

    await gateway.turn(running, "/call wait {}", token=token, wait=False, ifBusy="queue")
    await post(gateway, token, running, "interrupt")
    over_quota(await post(gateway, token, idle, "turns", **body), "running_turns_per_user")
    await gateway.ok("DELETE", f"/v1/sessions/{running}", token=token)
    await gateway.turn(idle, "hello", token=token)


async def test_a_session_queues_32_turns(gateway, token):
    session_id = await busy(gateway, token)
    for _ in range(32):
        await gateway.turn(session_id, "later", token=token, wait=False, ifBusy="queue")
    over_quota(await post(gateway, token, session_id, "turns", input="later", ifBusy="queue"), "32 turns")


async def test_sockets_and_event_streams_share_one_count(gateway, token):
    first, second = await new(gateway, token), await new(gateway, token)
    assert await upgrade(gateway, first, token=token, after=99) == 4409  # a refused one holds no place
    async with gateway.sse(f"/v1/sessions/{second}/events", token=token):
        async with gateway.socket(first, token=token) as socket:
            assert socket.session
            assert await upgrade(gateway, second, token=token) == 4429
            response = await gateway.request("GET", f"/v1/sessions/{first}/events", token=token, headers=SSE)
            over_quota(response, "sockets_per_user")
            assert await upgrade(gateway, first) == "open"

        async def room():
            return await upgrade(gateway, first, token=token) == "open"

        await until(room)


async def test_bytes_count_input_context_forks_and_settings_until_deleted(gateway, token):
    session_id = await new(gateway, token)
    for body in ({"input": "x" * BYTES}, {"input": "x", "context": "x" * BYTES}):
        over_quota(await post(gateway, token, session_id, "turns", **body), "bytes_per_user")
    big = {"tools": [{"name": "big", "description": "x" * BYTES}]}
    over_quota(await gateway.request("POST", "/v1/sessions", big, token=token), "bytes_per_user")
    assert await gateway.events(session_id) == []

    await gateway.ok("PUT", f"/v1/sessions/{session_id}/tools", big)
    for method, route, body in (("POST", "/turns", {"input": "x"}), ("POST", "/fork", {}), ("PATCH", "", {})):
        response = await gateway.request(method, f"/v1/sessions/{session_id}{route}", body, token=token)
        over_quota(response, "bytes_per_user")
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}", token=token)
    await gateway.turn(await new(gateway, token), "hello", token=token)


async def test_a_steer_or_a_tools_answer_cannot_carry_a_turn_past_the_bytes(gateway, model, user, token):
    model.reply(Call("wait"), when=user)
    model.reply(Gate(), when=user)
    session_id = await new(gateway, token, "scripted")
    turn = await gateway.turn(session_id, user, token=token, wait=False)
    (request,) = await gateway.pending(session_id)
    over_quota(await post(gateway, token, session_id, "steer", input="x" * BYTES), "bytes_per_user")
    await post(gateway, token, session_id, f"tool-requests/{request['requestId']}", content="x" * BYTES)
    assert "bytes_per_user" in (await gateway.ended(session_id, turn["turnId"]))["error"]


async def test_spent_tokens_stay_spent_after_a_fork_a_reset_or_a_delete(gateway, model, user, token):
    model.reply("dear", Usage(prompt=TOKENS), when=user)
    first, running = await new(gateway, token, "scripted"), await busy(gateway, token)
    await gateway.turn(first, user, token=token)
    fork = (await post(gateway, token, first, "fork")).json()["id"]
    await post(gateway, token, fork, "reset")
    await gateway.ok("DELETE", f"/v1/sessions/{first}", token=token)
    for session_id, route in ((fork, "turns"), (await new(gateway, token), "turns"), (running, "steer")):
        assert over_quota(await post(gateway, token, session_id, route, input="x"), "tokens_per_day") <= 86400
    assert (await gateway.turn(fork, "the operator's call"))["stopReason"] == "completed"


async def test_tokens_count_while_their_turn_runs_and_when_it_is_deleted(gateway, model, user, token):
    model.reply(gate := Gate(), Call("wait"), Usage(prompt=TOKENS), when=user)
    spender, other = await new(gateway, token, "scripted"), await new(gateway, token)
    async with gateway.socket(spender) as socket:
        await gateway.turn(spender, user, token=token, wait=False)
        await socket.next("item/step")
        await socket.call("ping")  # by now that round has passed its check, which its own tokens would fail
    gate.open()
    await gateway.pending(spender)
    over_quota(await post(gateway, token, other, "turns", input="x"), "tokens_per_day")
    await gateway.ok("DELETE", f"/v1/sessions/{spender}", token=token)
    over_quota(await post(gateway, token, other, "turns", input="x"), "tokens_per_day")


async def test_turns_that_were_queued_in_time_do_not_reach_the_model_past_the_cap(
    gateway, model, user, token
):
    model.reply(gate := Gate(), "dear", Usage(prompt=TOKENS), when=user)
    session_id = await new(gateway, token, "scripted")
    turns = [await gateway.turn(session_id, user, token=token, wait=False, ifBusy="queue") for _ in range(6)]
    gate.open()
    first, *rest = [await gateway.ended(session_id, turn["turnId"]) for turn in turns]
    assert first["text"] == "dear"
    assert all("tokens_per_day" in (turn["error"] or "") for turn in rest), rest
    assert len(asked(model, user)) == 1


async def test_a_subagents_tokens_count_and_end_the_turn(gateway, model, user, token):
    task = f"task-{user[5:]}"
    model.reply(Call("dispatch_subagent", {"subagents": [{"task": task}]}), when=user)
    model.reply(Call("no_such_tool"), Usage(prompt=TOKENS), when=task)
    model.reply(Gate(), when=task)
    turn = await gateway.turn(await new(gateway, token, "scripted"), user, token=token)
    assert "tokens_per_day" in turn["error"]
    assert turn["usage"]["totalTokens"] > TOKENS


async def test_subagents_rounds_count_as_steps(gateway, model, user, token):
    task = f"task-{user[5:]}"
    model.reply(Call("dispatch_subagent", {"subagents": [{"task": task}]}), when=user)
    # The main agent's own rounds just fit the limit, so the subagent's one round passes it.
    for _ in range(STEPS - 2):
        model.reply(Call("no_such_tool"), when=user)
    model.reply(Gate(), when=user)  # Otherwise the turn could complete before it is stopped.
    assert (
        "steps_per_turn"
        in (await gateway.turn(await new(gateway, token, "scripted"), user, token=token))["error"]
    )


async def first_refusal(attempt):
    """An allowance comes back with time, so a slow machine may need an attempt or two more."""
    for _ in range(5):
        if (response := await attempt()).status_code == 429:
            return response
    pytest.fail("never refused")


async def test_turns_per_minute_count_steers_and_queued_turns_and_outlive_the_session(start_gateway):
    gateway = start_gateway({**WAITING, "limits": {"turns_per_minute": 3}})
    token = await gateway.token("ann")
    session_id = await busy(gateway, token)
    assert (await post(gateway, token, session_id, "steer", input="x")).status_code == 200
    queued = {"input": "x", "ifBusy": "queue", "idempotencyKey": "k"}
    for _ in range(3):  # a repeat is free
        assert (await post(gateway, token, session_id, "turns", **queued)).status_code == 202
    assert over_quota(await post(gateway, token, session_id, "steer", input="x"), "turns_per_minute") <= 20
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}", token=token)
    token = await gateway.token("ann")
    over_quota(await post(gateway, token, await new(gateway, token), "turns", input="x"), "turns_per_minute")
    await busy(gateway, await gateway.token("bob"))


async def test_requests_per_minute_count_every_door_and_retry_after_is_true(start_gateway):
    gateway = start_gateway({**WAITING, "limits": {"requests_per_minute": 20}})
    token, session_id = await gateway.token("ann"), (await gateway.create(owner="ann"))["id"]
    async with gateway.socket(session_id, token=token) as socket:
        for _ in range(9):
            await socket.call("ping")
            assert (await gateway.request("GET", "/metrics", token=token)).status_code == 403
        response = await first_refusal(lambda: gateway.request("GET", "/v1/sessions", token=token))
        seconds = over_quota(response, "requests_per_minute")
        assert seconds <= 3
        await asyncio.sleep(seconds)
        assert await socket.call("ping") == {}
        assert 4429 in await asyncio.gather(*(upgrade(gateway, session_id, token=token) for _ in range(5)))
        for _ in range(5):
            await socket.send_raw('{"jsonrpc": "2.0", "id": 0, "method": "ping"}')
        assert "requests_per_minute" in str(socket.replies[-5:])
        await gateway.turn(session_id, "events still arrive")
        await socket.next("turn/completed")


@pytest.mark.parametrize("flags", [[], ["--strict"]], ids=["turns side by side", "one turn a process"])
async def test_a_user_at_every_quota_does_not_hold_up_another(start_gateway, flags):
    """Nothing of ann's ever ends here, so bob's turn cannot have waited for it."""
    limits = CONFIG["limits"] | {"turns_per_minute": 4, "requests_per_minute": 30, "tokens_per_day": 1}
    limits["drain_timeout"] = 0
    command = [sys.executable, "-m", "turngate.runtime", "--no-config", *flags]
    runtimes = {"default": {"command": command, "min_processes": 2, "max_processes": 2}}
    gateway = start_gateway({**WAITING, "limits": limits, "runtimes": runtimes})
    ann, bob = await gateway.token("ann"), await gateway.token("bob")
    sessions = [await new(gateway, ann) for _ in range(SESSIONS)]
    for session_id in sessions[:RUNNING]:
        await gateway.turn(session_id, "/call wait {}", wait=False)
    await gateway.pending(sessions[0])
    await gateway.ok(
        "PUT", f"/v1/sessions/{sessions[-1]}/tools", {"tools": [{"name": "x", "description": "x" * BYTES}]}
    )
    async with AsyncExitStack() as stack:
        for _ in range(SOCKETS):
            await stack.enter_async_context(gateway.socket(sessions[0], token=ann))
        flood = asyncio.gather(
            *(post(gateway, ann, s, "turns", input="x", ifBusy="queue") for s in sessions * 15)
        )
        turn = await gateway.turn(await new(gateway, bob), "not held up", token=bob)
        assert set(statuses(await flood)) == {429}
    assert turn["text"] == "not held up"
    assert (await gateway.get(f"/v1/sessions/{sessions[0]}"))["status"] == "waiting"
