"""Nodes know each other, and a wrong `node_url` gives an error that says so."""

import socket
import time

import pytest

from tests.cluster.nodes import NO_WARM_PROCESS
from tests.support.gateway import KEY, Gateway
from tests.support.ports import free_port
from turngate.access.caller import OPERATOR, Caller
from turngate.cluster.node_auth import HEADER, LIFETIME, NodeAuth, NodeRequest
from turngate.protocol.utils.proxies import is_loopback
from turngate.store.factory import make_store

REQUEST = NodeRequest(Caller("ann ✓", "ses_1", 5.0, 2), "GET", "/v1/sessions/ses_1", {"accept": "\xff"})


async def test_a_signature_is_good_for_one_method_and_path_once_and_for_a_while(monkeypatch):
    auth, now = NodeAuth(b"secret"), time.time()
    signed, late = await auth.sign(REQUEST), await auth.sign(REQUEST)
    assert auth.verify(signed, "DELETE", REQUEST.path) is None
    assert auth.verify(signed, "GET", "/v1/sessions/ses_2") is None
    assert NodeAuth(b"another").verify(signed, "GET", REQUEST.path) is None
    for damaged in ("", ".", "é.é", signed[1:], signed[:-1], signed.partition(".")[0]):
        assert auth.verify(damaged, "GET", REQUEST.path) is None
    assert not auth.is_reply_signature(signed.partition(".")[2], signed)
    verified = auth.verify(signed, "GET", REQUEST.path)
    assert (verified.caller, verified.headers) == (REQUEST.caller, REQUEST.headers)
    monkeypatch.setattr(time, "time", lambda: now + LIFETIME - 1)
    assert auth.verify(signed, "GET", REQUEST.path) is None
    monkeypatch.setattr(time, "time", lambda: now + LIFETIME + 60)
    assert auth.verify(late, "GET", REQUEST.path) is None


@pytest.fixture(scope="module")
def entry(module_nodes):
    """It looks for a session's node for a second, instead of two leases."""
    prelude = "from turngate.cluster import cluster; cluster.TIMEOUT_IN_LEASES = 1 / 60"
    return module_nodes.start({"lease": 60}, prelude=prelude)


async def test_a_signature_of_another_cluster_is_no_credential(entry):
    headers = {HEADER: await NodeAuth(b"another").sign(NodeRequest(OPERATOR, "GET", "/v1/sessions"))}
    response = await entry.request("GET", "/v1/sessions", token=None, headers=headers)
    assert response.status_code == 401
    assert HEADER not in response.headers


async def test_a_signature_covers_the_query_and_the_body(module_nodes, entry):
    store = make_store(
        entry.folder / "unused", module_nodes.database_url, node_url=None, lease=5, synchronous=False
    )
    await store.open()
    auth = NodeAuth(await store.tokens.secret())
    await store.close()
    path = f"/v1/sessions/{(await entry.create())['id']}"
    for query, title, status in (("", "signed", 200), ("", "changed", 401), ("?more", "signed", 401)):
        headers = {HEADER: await auth.sign(NodeRequest(OPERATOR, "PATCH", path), b"", b'{"title": "signed"}')}
        response = await entry.request("PATCH", path + query, {"title": title}, token=None, headers=headers)
        assert response.status_code == status
    assert (await entry.get(path))["title"] == "signed"


async def test_an_address_that_leads_to_another_gateway_is_reported(module_nodes, entry, start_gateway):
    stranger = start_gateway({"auth": {"api_keys": [KEY]}, "runtimes": NO_WARM_PROCESS})
    session_id = (await module_nodes.start({"lease": 60}, node_url=stranger.url).create())["id"]
    response = await entry.request("GET", f"/v1/sessions/{session_id}")
    assert (response.status_code, response.json()["detail"]) == (
        503,
        "the session's node gave no usable answer",
    )
    async with entry.socket(session_id) as socket:
        assert await socket.closed() == 1013
    assert entry.log.count(f"cannot use the node at {stranger.url}: HTTP 401") == 1


@pytest.mark.parametrize(
    ("mistake", "detail"),
    [("none", "has no node_url"), ("copied", "node_url"), ("closed", "cannot be reached")],
)
async def test_a_wrong_address_ends_in_a_refusal_and_never_a_loop(module_nodes, entry, mistake, detail):
    address = {"none": "", "copied": entry.url, "closed": f"http://127.0.0.1:{free_port()}"}[mistake]
    owner = module_nodes.start({"lease": 60}, node_url=address)
    session_id = (await owner.create())["id"]
    response = await entry.request("GET", f"/v1/sessions/{session_id}")
    assert response.status_code == 503
    assert detail in response.json()["detail"]
    assert entry.log.count(response.headers["x-request-id"]) < 40
    assert (await owner.turn(session_id, "still here"))["stopReason"] == "completed"


async def test_conversations_between_nodes_go_through_no_proxy(nodes):
    host = "0x7f000001"  # The resolver reads this as 127.0.0.1, and the proxy rules as another machine.
    assert not is_loopback(host)
    closed_proxy = f"http://127.0.0.1:{free_port()}"
    entry = nodes.start(env={"HTTP_PROXY": closed_proxy, "ALL_PROXY": closed_proxy}, runtimes=NO_WARM_PROCESS)
    session_id = (await nodes.start(host=host).create())["id"]
    assert (await entry.turn(session_id, "private"))["stopReason"] == "completed"
    async with entry.socket(session_id) as socket:
        assert socket.session["id"] == session_id


async def test_the_address_of_a_node_needs_no_place_in_allowed_hosts(nodes):
    auth = {"api_keys": [KEY], "allowed_hosts": ["agents.example"]}
    owner = nodes.start(auth=auth, node_url="http://node-a:8787", runtimes=NO_WARM_PROCESS)
    for host, status in (("node-a:8787", 200), ("node-z:8787", 403)):
        assert (await owner.request("GET", "/v1/sessions", headers={"Host": host})).status_code == status


def test_a_node_does_not_start_without_keys(tmp_path, nodes):
    with pytest.raises(AssertionError, match=r"database_url needs auth\.api_keys"):
        Gateway(tmp_path, {"database_url": nodes.database_url}).start()


async def test_an_ipv6_address_may_come_without_its_brackets(nodes):
    """That is what `http://$(POD_IP):8787` becomes, and the image listens on 0.0.0.0."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    holder = nodes.start(host="::1", env={"TURNGATE_HOST": "0.0.0.0"})
    entry = nodes.start(runtimes=NO_WARM_PROCESS)
    session_id = (await holder.create())["id"]
    assert nodes.holder(session_id) == f"http://[::1]:{holder.port}"
    assert (await entry.turn(session_id, "hello"))["stopReason"] == "completed"
