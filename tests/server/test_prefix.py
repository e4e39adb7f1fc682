"""Served under a path prefix, or mounted in another application."""

from pathlib import Path

import pytest

from tests.cluster.nodes import Nodes
from tests.support.gateway import KEY, Gateway
from tests.support.postgres import Postgres

PREFIX = "/tools/agents"
OUTER_APP = str(Path(__file__).with_name("outer_app.py"))
FORKED = f"import runpy; runpy.run_path({OUTER_APP!r}); raise SystemExit"
AUTH = {"auth": {"api_keys": [KEY]}}


@pytest.fixture(scope="module", params=["root_path", "mounted"])
def gateway(request, tmp_path_factory):
    options = {"config": AUTH | {"root_path": PREFIX}}
    if request.param == "mounted":
        options = {"config": AUTH, "prelude": FORKED}
    with Gateway(tmp_path_factory.mktemp("gateway"), **options) as gateway:
        assert gateway.url.endswith(PREFIX)
        yield gateway


def bare(gateway, path):
    return f"http://127.0.0.1:{gateway.port}{path}"


async def check_every_transport(gateway, session_id):
    async with (
        gateway.socket(session_id) as socket,
        gateway.sse(f"/v1/sessions/{session_id}/events") as events,
    ):
        turn = await gateway.turn(session_id, "hello")
        await socket.next("turn/completed")
        assert socket.text == turn["text"] != ""
        assert await anext(events) == socket.events[0]


async def test_every_transport_works(gateway):
    await check_every_transport(gateway, (await gateway.create())["id"])


async def test_credentials_and_hosts_are_still_checked(gateway):
    session_id = (await gateway.create())["id"]
    for path in ("/v1/sessions", f"/v1/sessions/{session_id}", "/metrics"):
        assert (await gateway.request("GET", path, token=None)).status_code == 401
    assert (await gateway.request("GET", f"{PREFIX}/v1/sessions", token=None)).status_code == 404
    assert (
        await gateway.request("GET", "/v1/sessions", headers={"Host": "other.example"})
    ).status_code == 403
    async with gateway.socket(session_id, token=None) as socket:
        assert await socket.closed() == 4401


async def test_pages_and_the_api_document_stay_under_the_prefix(gateway):
    page = await gateway.request("GET", bare(gateway, PREFIX), follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, PREFIX + "/")
    for path in ("/client.js", "/docs", "/healthz", "/readyz"):
        assert (await gateway.request("GET", path, token=None)).status_code == 200
    document = await gateway.request("GET", "/openapi.json")
    assert document.url.join(document.json()["servers"][0]["url"]).path.rstrip("/") == PREFIX


async def test_a_proxy_may_strip_a_root_path_and_an_outer_app_keeps_its_routes(gateway):
    if "root_path" in gateway.config:
        assert "sessions" in await gateway.get(bare(gateway, "/v1/sessions"))
    else:
        assert await gateway.get(bare(gateway, "/own"), token=None) == "the outer app's"


async def test_a_mounted_gateway_that_was_not_started_says_how_to(start_gateway):
    gateway = start_gateway(prelude=FORKED, args=["--forget-running"])
    for path in ("/v1/sessions", "/readyz"):
        response = await gateway.request("GET", path)
        assert response.status_code == 503
        assert "turngate.running(app)" in response.json()["detail"]


async def test_a_mounted_gateway_keeps_a_waiting_turn_through_a_restart(start_gateway):
    gateway = start_gateway(prelude=FORKED)
    session_id = (await gateway.create(tools=[{"name": "click"}]))["id"]
    await gateway.turn(session_id, "/call click {}", wait=False)
    (request,) = await gateway.pending(session_id)
    async with gateway.socket(session_id) as socket:
        gateway.stop()
        assert await socket.closed() == 1012
    gateway.start()
    await gateway.ok(
        "POST", f"/v1/sessions/{session_id}/tool-requests/{request['requestId']}", {"content": "ok"}
    )
    assert (await gateway.ended(session_id, request["turnId"]))["stopReason"] == "completed"


async def test_mounted_nodes_forward_to_each_other(tmp_path):
    with Postgres() as postgres, Nodes(tmp_path, postgres) as nodes:
        owner, entry = (nodes.start(prelude=FORKED, mounted_at=PREFIX) for _ in range(2))
        await check_every_transport(entry, (await owner.create())["id"])
