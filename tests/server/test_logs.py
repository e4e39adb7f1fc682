"""Log lines carry ids, and never what was said."""

import json
import subprocess
import sys

from tests.support.gateway import KEY, provider_config
from tests.support.provider import Call, HttpError, Raw, Reasoning
from tests.support.waiting import until

MARK = "zebra-7731"


def lines(gateway):
    return [json.loads(line) for line in gateway.log.split("\n")[:-1]]  # The last may be half written.


async def line_with(gateway, **facts):
    return (await until(lambda: [line for line in lines(gateway) if facts.items() <= line.items()]))[0]


async def test_ids_lead_from_a_request_to_its_session_and_turn(start_gateway):
    gateway = start_gateway({"runtimes": {"default": {"min_processes": 0}}})
    created = await gateway.request("POST", "/v1/sessions")
    session_id = created.json()["id"]
    body, headers = {"input": "hello", "wait": True}, {"X-Request-Id": "from-the-proxy"}
    turn = await gateway.ok("POST", f"/v1/sessions/{session_id}/turns", body, headers=headers)

    request = await line_with(
        gateway, request_id="from-the-proxy", message="POST /v1/sessions/{id}/turns 200"
    )
    assert (request["session_id"], request["level"]) == (session_id, "info")
    assert request["ms"] > 0
    accepted = await line_with(gateway, request_id="from-the-proxy", turn_id=turn["turnId"])
    assert accepted["session_id"] == session_id
    ended = await line_with(gateway, message="turn ended: completed")
    assert (ended["session_id"], ended["turn_id"]) == (session_id, turn["turnId"])
    assert "request_id" not in ended  # and so not that of the request which happened to start the process
    await line_with(gateway, request_id=created.headers["x-request-id"], message="POST /v1/sessions 201")


async def test_sockets_are_logged_and_probes_are_not(gateway):
    await gateway.get("/healthz")
    await gateway.get("/readyz")
    session_id = (await gateway.create())["id"]
    async with gateway.socket(session_id), gateway.socket("unknown"):
        pass
    await line_with(gateway, message="WebSocket /v1/sessions/{id}/ws closed", session_id=session_id)
    await line_with(gateway, message="WebSocket /v1/sessions/{id}/ws refused 4404")
    assert "/healthz" not in gateway.log
    assert "/readyz" not in gateway.log


async def test_an_unusable_request_id_is_replaced(gateway):
    response = await gateway.request("GET", "/v1/sessions", headers={"X-Request-Id": f'{MARK}", "level": "x'})
    await line_with(gateway, request_id=response.headers["x-request-id"])
    assert MARK not in gateway.log


async def test_even_at_debug_nothing_that_was_said_is_logged(start_gateway, provider):
    gateway = start_gateway({**provider_config(provider), "log_level": "debug", "auth": {"api_keys": [KEY]}})
    provider.reply(Reasoning(MARK), MARK, Call("click", {"where": MARK}))
    provider.reply(HttpError(400, f"cannot take {MARK}"))
    provider.reply(Raw(f"data: {{{MARK}\n\n".encode()))
    token = await gateway.token(MARK)
    said = {"systemPrompt": MARK, "title": MARK, "metadata": {MARK: MARK}, "owner": MARK}
    session_id = (await gateway.create(tools=[{"name": "click", "description": MARK}], **said))["id"]
    async with gateway.socket(session_id, token=token) as socket:
        await socket.call("turn/start", input=MARK, context=MARK)
        request_id = (await socket.next("item/tool_request"))["event"]["request_id"]
        await socket.call("tool/respond", requestId=request_id, content=MARK, details={MARK: MARK})
        assert MARK in (await socket.next("turn/completed"))["error"]
        await socket.send_raw(MARK)
        await socket.refused(MARK)
    await gateway.turn(session_id, MARK)
    for path in (f"/{MARK}", f"/v1/sessions/{MARK}", f"/v1/sessions?owner={MARK}", f"/console/{MARK}"):
        await gateway.request("GET", path)
    await gateway.request("POST", "/v1/sessions", content=MARK)
    await gateway.request("GET", "/v1/sessions", token=MARK)
    gateway.stop()

    assert len(lines(gateway)) > 10
    for secret in (MARK, KEY, token, "provider-key-for-tests"):
        assert secret not in gateway.log + gateway.output


def log_from(script, style):
    start = f"import asyncio, logging, sys; from turngate import logs; logs.configure('info', '{style}')\n"
    done = subprocess.run(
        [sys.executable, "-c", start + script, MARK], capture_output=True, text=True, check=True
    )
    return done.stderr


def test_a_traceback_shows_where_and_not_the_data():
    script = """
async def fail():
    try:
        int(sys.argv[1])
    except ValueError:
        {}[sys.argv[1]]
async def main():
    asyncio.create_task(fail())
    asyncio.get_running_loop().call_soon(float, sys.argv[1])
    asyncio.get_running_loop().call_soon(len, 1)
    await asyncio.sleep(0.01)
asyncio.run(main())
"""
    for style in ("json", "text"):
        log = log_from(script, style)
        assert MARK not in log
        for wanted in ("in fail", "ValueError", "KeyError", "TypeError: object of type 'int' has no len()"):
            assert wanted in log


def test_a_text_line_stays_one_line():
    log = log_from(r"logging.getLogger('turngate').info('a\nb\x1b[2J', extra={'turn_id': 't1'})", "text")
    assert log.endswith(" info    a\\nb\\x1b[2J turn_id=t1\n")
    assert log.count("\n") == 1
