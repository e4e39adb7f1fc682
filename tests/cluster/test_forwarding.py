"""A client on one node drives a session that another holds."""

import json

import pytest
from websockets.asyncio.client import connect

from tests.cluster.nodes import CLICK, NO_WARM_PROCESS, answer_path, waiting_turn
from tests.support.files import download, upload
from tests.support.gateway import KEY
from tests.support.metrics import metric
from tests.support.waiting import until
from turngate.protocol.limits import MAX_MESSAGE_BYTES

LIMITS = {"lease": 30, "heartbeat": 0.5}
PAGE = "https://app.example"


@pytest.fixture(scope="module")
def owner(module_nodes):
    return module_nodes.start(LIMITS, root_path="/agents")


@pytest.fixture(scope="module")
def entry(module_nodes, owner):
    auth = {"api_keys": [KEY], "allowed_origins": [PAGE]}
    return module_nodes.start(LIMITS, root_path="/agents", auth=auth, runtimes=NO_WARM_PROCESS)


async def test_a_file_goes_up_and_down_through_another_node(owner, entry):
    session_id, data = (await owner.create())["id"], "größer ✓\n".encode() * 100_000
    file = await upload(entry, session_id, "a+b &%ü.txt", data)
    reply, direct = await download(entry, session_id, file), await download(owner, session_id, file)
    assert (file["filename"], reply.content) == ("a+b &%ü.txt", data)
    assert reply.headers["content-disposition"] == direct.headers["content-disposition"]
    assert reply.headers["content-security-policy"] == direct.headers["content-security-policy"]


async def test_rest_drives_a_turn_with_a_tool(module_nodes, owner, entry):
    session_id = (await owner.create(tools=[CLICK]))["id"]
    turn = await entry.turn(session_id, "/call click {}", wait=False)
    (request,) = await entry.pending(session_id)
    await entry.ok("POST", answer_path(session_id, request) + "/claim", {"claimKey": "first-tab"})
    second = await owner.request(
        "POST", answer_path(session_id, request) + "/claim", {"claimKey": "second-tab"}
    )
    assert second.json()["kind"] == "claimed"
    await entry.ok("POST", answer_path(session_id, request), {"content": "größer ✓", "claimKey": "first-tab"})

    assert "größer ✓" in (await entry.ended(session_id, turn["turnId"]))["text"]
    assert await entry.events(session_id) == await owner.events(session_id)
    assert module_nodes.holder(session_id) == owner.config["node_url"]
    assert await metric(entry, "turngate_forwarded_total") > 0
    assert await metric(owner, "turngate_forwarded_total") == 0


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "", None, 200),
        ("GET", "/events?after=999", None, 409),
        ("GET", "/messages?before=%C3%A9%26%23%20x", None, 409),
        ("GET", "/turns/%C3%A9%20%3F%23%25", None, 404),
        ("GET", "/turns/%2E%2E", None, 404),
        ("POST", "/turns", {"inptu": "x"}, 422),
        ("POST", "/steer", {"input": "x"}, 409),
        ("PUT", "/model", {"model": "nobody/nothing"}, 422),
    ],
)
async def test_both_nodes_give_the_same_reply(owner, entry, method, path, body, status):
    path = f"/v1/sessions/{(await owner.create())['id']}{path}"
    headers = {"X-Request-Id": "one-request"}
    direct, forwarded = [await node.request(method, path, body, headers=headers) for node in (owner, entry)]
    assert (forwarded.status_code, forwarded.content) == (status, direct.content)
    assert [header for header in sorted(forwarded.headers.multi_items()) if header[0] != "date"] == [
        header for header in sorted(direct.headers.multi_items()) if header[0] != "date"
    ]


async def test_the_node_that_a_page_reaches_decides_on_its_origin(owner, entry):
    path = f"/v1/sessions/{(await owner.create())['id']}"
    response = await entry.request("GET", path, headers={"Origin": PAGE})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, PAGE)
    assert (await entry.request("GET", path, headers={"Origin": "https://other.example"})).status_code == 403


async def test_a_socket_drives_a_turn_and_replays(owner, entry):
    session_id = (await owner.create(tools=[CLICK]))["id"]
    async with entry.socket(session_id) as socket:
        await socket.call("turn/start", input="/call click {}")
        request_id = (await socket.next("item/tool_request"))["event"]["request_id"]
        await socket.call("tool/claim", requestId=request_id, claimKey="only-this-tab")
        await socket.call("tool/respond", requestId=request_id, content="clicked it")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
        assert "binary" in (await socket.send_raw(b"\x00"))["error"]["message"]
        assert (await socket.send_raw(""))["error"]["code"] == -32700
    assert socket.events == await owner.events(session_id)
    async with entry.socket(session_id, after=2, batch=1) as late:
        await late.next("turn/completed")
    assert late.events == socket.events[2:]


async def test_a_browser_gets_its_subprotocol(owner, entry):
    session_id = (await owner.create(owner="ann"))["id"]
    offered = ["turngate.v1", f"bearer.{await owner.token('ann')}"]
    url = f"ws{entry.url[4:]}/v1/sessions/{session_id}/ws"
    async with connect(url, subprotocols=offered, proxy=None) as connection:
        assert connection.subprotocol == "turngate.v1"
        session = json.loads(await connection.recv())["params"]["session"]
    assert session["id"] == session_id
    assert "systemPrompt" not in session


async def test_close_codes_and_reasons_are_passed_on(owner, entry):
    session_id = (await owner.create())["id"]
    async with entry.socket(session_id, after=99) as socket:
        assert await socket.closed() == 4409
        assert "reload messages" in socket.connection.close_reason
    async with entry.socket(session_id) as socket:
        assert (await entry.request("DELETE", f"/v1/sessions/{session_id}")).status_code == 204
        assert await socket.closed() == 4404
    assert socket.events[-1]["method"] == "session/deleted"


async def test_size_limits_are_those_of_one_node(owner, entry):
    session_id, request = await waiting_turn(owner)
    details = {"blob": "x" * (MAX_MESSAGE_BYTES - 4096)}
    async with entry.socket(session_id) as socket:
        await socket.call("tool/respond", requestId=request["requestId"], content="ok", details=details)
        assert (await socket.next("request/resolved"))["answer"]["details"] == details
        await socket.next("turn/completed")
        frame_header = b"\x81\xff" + (MAX_MESSAGE_BYTES + 1).to_bytes(8) + b"mask"
        socket.connection.transport.write(frame_header)
        assert await socket.closed() == 1009
    session_id, request = await waiting_turn(owner)
    too_large = await entry.request(
        "POST", answer_path(session_id, request), {"content": "x" * MAX_MESSAGE_BYTES}
    )
    assert too_large.status_code == 413
    await entry.ok("POST", answer_path(session_id, request), {"content": "ok", "details": details})


async def test_an_event_stream_resumes_and_goes_on_live(owner, entry):
    session_id = (await owner.create())["id"]
    await owner.turn(session_id, "one two")
    frames = []
    async with entry.sse(f"/v1/sessions/{session_id}/events", headers={"Last-Event-ID": "2"}) as events:
        turn = await owner.turn(session_id, "three four", wait=False)
        async for frame in events:
            frames.append(frame)
            if frame["method"] == "turn/completed" and frame["params"]["turnId"] == turn["turnId"]:
                break
    assert frames == await owner.events(session_id, after=2)


async def test_a_quiet_event_stream_has_heartbeats(owner, entry):
    path = f"/v1/sessions/{(await owner.create())['id']}/events"
    async with (
        entry.client() as client,
        client.stream("GET", path, headers={"Accept": "text/event-stream"}) as reply,
    ):
        assert reply.headers["x-accel-buffering"] == "no"
        lines = reply.aiter_lines()
        assert [await anext(lines) for _ in range(6)] == [": heartbeat", ""] * 3


async def test_a_stream_counts_once_and_ends_on_both_nodes_with_its_client(owner, entry):
    async def counts():
        names = ("turngate_sockets", "turngate_forwarded_streams")
        return [await metric(node, name) for node in (owner, entry) for name in names]

    async def none_open():
        return not any(await counts())

    session_id = (await owner.create())["id"]
    await until(none_open)
    async with entry.socket(session_id), entry.sse(f"/v1/sessions/{session_id}/events"):
        assert await counts() == [2, 0, 0, 2]
    await until(none_open)


async def test_both_nodes_log_a_request_under_one_id(owner, entry):
    session_id = (await owner.create())["id"]
    request_id = (await entry.request("GET", f"/v1/sessions/{session_id}")).headers["x-request-id"]
    for node in (owner, entry):
        (line,) = await until(
            lambda node=node: [line for line in node.log.splitlines() if request_id in line]
        )
        assert json.loads(line)["session_id"] == session_id
