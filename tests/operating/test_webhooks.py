"""Webhooks, from real gateways to a receiver that checks them with the reference library."""

import asyncio
import base64
import json
import time

import httpx
import pytest
from standardwebhooks import Webhook

from tests.cluster.nodes import Nodes
from tests.support.gateway import KEY
from tests.support.manual import blocks
from tests.support.metrics import metric
from tests.support.ports import free_port
from tests.support.receiver import Receiver
from tests.support.waiting import until
from turngate.webhooks.sender import MAX_IN_FLIGHT

SECRET = "whsec_" + base64.b64encode(bytes(range(200, 232))).decode()
WORD = "xylophonist"
REFUND = {"name": "refund", "approval": True}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(params=["sqlite", "postgres"])
def base(request):
    config = {"auth": {"api_keys": [KEY]}}
    if request.param == "postgres":
        config["database_url"] = request.getfixturevalue("postgres").new_database()
    return config


def hook(url, *events):
    return {"url": url, "secret": SECRET, **({"events": events} if events else {})}


def verified(posts):
    found = (Webhook(SECRET).verify(post.body, post.headers) for post in posts)
    return sorted(found, key=lambda webhook: webhook["data"]["seq"])


def ids(posts):
    return [post.headers["webhook-id"] for post in posts]


async def test_each_type_is_signed_and_has_no_text(start_gateway, base, receiver, monkeypatch):
    hooks = [hook(f"{receiver.url}/all"), hook(f"{receiver.url}/turns", "turn.completed")]
    gateway = start_gateway(base | {"webhooks": hooks})
    made = await gateway.create(owner="änn", title=WORD, tools=[REFUND], attributes={"tenant": "acme"})
    path = f"/v1/sessions/{made['id']}"
    turn_id = (await gateway.turn(made["id"], f'/call refund {{"why": "{WORD}"}}', wait=False))["turnId"]
    (request,) = await gateway.pending(made["id"])
    await until(lambda: receiver.at("/all"))
    denial = {"decision": "deny", "reason": WORD}
    await gateway.ok("POST", f"{path}/permission-requests/{request['requestId']}", denial)
    turn = await gateway.ended(made["id"], turn_id)
    await gateway.ok("PUT", f"{path}/turns/{turn_id}/feedback", {"rating": "down", "comment": WORD})
    log = {frame["params"]["seq"]: frame["params"] for frame in await gateway.events(made["id"])}
    await gateway.ok("DELETE", path)
    await until(lambda: len(receiver.posts) == 6)

    webhooks, asked = verified(receiver.at("/all")), {"requestId": request["requestId"], "toolName": "refund"}
    assert all(each["timestamp"] == log[each["data"]["seq"]]["at"] for each in webhooks[:-1])
    ended = {key: turn[key] for key in ("stopReason", "finishReason", "retryable", "model", "usage")}
    common = {"sessionId": made["id"], "turnId": turn_id, "owner": "änn", "agent": None, "seq": None}
    assert [(each["type"], each["data"] | {"seq": None}) for each in webhooks] == [
        (kind, common | {"attributes": {"tenant": "acme"}} | data)
        for kind, data in {
            "approval.requested": asked | {"expiresAt": request["expiresAt"]},
            "approval.resolved": asked | {"outcome": "answered", "decision": "deny"},
            "turn.completed": ended,
            "turn.rated": {"rating": "down"},
            "session.deleted": {"turnId": None},
        }.items()
    ]
    assert verified(receiver.at("/turns")) == [webhooks[2]]
    assert len(set(ids(receiver.posts))) == 6

    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    exec(blocks("docs/guides/webhooks.md", "python")[0], guide := {})
    async with httpx.AsyncClient(transport=httpx.ASGITransport(guide["app"]), base_url="http://app") as app:
        _, headers, body = receiver.posts[0]
        for sent, status in ((body, 204), (body.replace(b"acme", b"acne"), 400)):
            assert (await app.post("/hooks/agent", content=sent, headers=headers)).status_code == status


async def test_a_kill_loses_none_and_an_erasure_takes_its_users(start_gateway, base, receiver):
    receiver.answer = lambda post: None if b'"bob"' in post.body else 500
    limits = {"webhook_timeout": 2, "lease": 5 if "database_url" in base else 1}
    gateway = start_gateway(base | {"webhooks": [hook(receiver.url)], "limits": limits})
    for owner, ephemeral in (("ann", False), ("bob", False), ("cy", True)):
        await gateway.turn((await gateway.create(owner=owner, ephemeral=ephemeral))["id"], "hello")
    await until(lambda: len(set(ids(receiver.posts))) == 3)
    await gateway.ok("DELETE", "/v1/users/ann")
    gateway.kill()
    kept = {(post.headers["webhook-id"], post.body) for post in receiver.posts if b'"ann"' not in post.body}
    gateway.start()
    taken = set()
    receiver.answer = lambda post: taken.add((post.headers["webhook-id"], post.body)) or 200

    async def is_empty():
        return len(taken) >= 2 and await metric(gateway, "turngate_webhook_queue") == 0

    await until(is_empty)
    assert taken == kept


async def test_failing_receivers_hold_up_nothing_and_are_given_up(start_gateway, receiver):
    answers = {"/hangs": None, "/fine": 204, "/gone": 410, "/moved": (307, {"Location": "/elsewhere"})}
    receiver.answer = lambda post: answers.get(post.path, (429, {"Retry-After": "2"}))
    dead = f"http://127.0.0.1:{free_port()}/?token=hush"
    hooks = [hook(receiver.url + path, "turn.completed") for path in answers] + [hook(dead)]
    hooks.append(hook(f"{receiver.url}/busy", "session.deleted"))
    limits = {"webhook_timeout": 600, "webhook_attempts": 2}
    gateway, turns = start_gateway({"webhooks": hooks, "limits": limits}), MAX_IN_FLIGHT + 2
    session_id = (await gateway.create())["id"]
    for _ in range(turns):
        assert (await gateway.turn(session_id, "hello"))["stopReason"] == "completed"
    deleted_at = time.monotonic()
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}")
    await until(lambda: len(receiver.at("/busy")) == 2)
    assert time.monotonic() - deleted_at >= 2

    async def counts(outcome):
        found = (
            metric(gateway, "turngate_webhooks_total", receiver=str(n), outcome=outcome) for n in range(6)
        )
        return await asyncio.gather(*found)

    async def settled():
        queued = [await metric(gateway, "turngate_webhook_queue", receiver=number) for number in "01"]
        return queued == [turns, 0] and await counts("dropped") == [0, 0, turns, turns, turns + 1, 1]

    await until(settled)
    assert await counts("delivered") == [0, turns, 0, 0, 0, 0]
    assert await counts("failed") == [0, 0, turns, 2 * turns, 2 * turns + 2, 2]
    assert (len(receiver.at("/hangs")), receiver.at("/elsewhere")) == (MAX_IN_FLIGHT, [])
    assert await metric(gateway, "turngate_webhook_oldest_seconds", receiver="0") > 0
    assert gateway.log.count("webhooks[3] is failing: HTTP 307") == 1
    assert "hush" not in gateway.log

    gateway.stop()
    gateway.config["limits"]["webhook_queue"] = 3
    gateway.start()
    await until(lambda: f"webhooks[0]: {turns - 3} are dropped, as webhook_queue is full" in gateway.log)


async def test_of_two_nodes_one_sends_each(tmp_path, postgres, receiver):
    receiver.answer = lambda post: 200 if post.headers["webhook-id"] in ids(receiver.posts) else 503
    with Nodes(tmp_path, postgres) as nodes:
        pair = [nodes.start({"webhook_timeout": 600}, webhooks=[hook(receiver.url)]) for _ in range(2)]

        async def talk(node):
            session_id = (await node.create())["id"]
            return [(await node.turn(session_id, "hello"))["turnId"] for _ in range(5)]

        turn_ids = [each for some in await asyncio.gather(*map(talk, pair * 2)) for each in some]
        await until(lambda: nodes.sql("SELECT count(*) FROM turngate.webhooks") == "0")
    assert sorted(json.loads(post.body)["data"]["turnId"] for post in receiver.posts) == sorted(turn_ids * 2)
    assert len(set(ids(receiver.posts))) == len(turn_ids)
