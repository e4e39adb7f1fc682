"""Nodes know each other, and a wrong `node_url` gives an error that says so."""

import time

import pytest

from tests.support.gateway import KEY, Gateway
from turngate.access.caller import OPERATOR, Caller
from turngate.cluster.node_auth import HEADER, LIFETIME, Ticket, Tickets

TICKET = Ticket(Caller("ann ✓", "ses_1", 5.0, 2), "GET", "/v1/sessions/ses_1", {"accept": "\xff"})


def test_a_ticket_is_good_for_one_method_and_path_for_a_while(monkeypatch):
    tickets, now = Tickets(b"secret"), time.time()
    signed = tickets.sign(TICKET)
    assert tickets.read(signed, "GET", TICKET.path) == TICKET
    assert tickets.read(signed, "DELETE", TICKET.path) is None
    assert tickets.read(signed, "GET", "/v1/sessions/ses_2") is None
    assert Tickets(b"another").read(signed, "GET", TICKET.path) is None
    for damaged in ("", ".", "é.é", signed[1:], signed[:-1], signed.partition(".")[0]):
        assert tickets.read(damaged, "GET", TICKET.path) is None
    assert not tickets.is_receipt(signed.partition(".")[2], signed)
    monkeypatch.setattr(time, "time", lambda: now + LIFETIME + 60)
    assert tickets.read(signed, "GET", TICKET.path) is None


@pytest.fixture(scope="module")
def entry(module_nodes):
    return module_nodes.start({"lease": 5})


async def test_a_ticket_of_another_cluster_is_no_credential(entry):
    headers = {HEADER: Tickets(b"another").sign(Ticket(OPERATOR, "GET", "/v1/sessions"))}
    response = await entry.request("GET", "/v1/sessions", token=None, headers=headers)
    assert response.status_code == 401
    assert HEADER not in response.headers


async def test_an_address_that_leads_to_another_gateway_is_reported(module_nodes, entry, start_gateway):
    stranger = start_gateway({"auth": {"api_keys": [KEY]}})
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
    stopped = module_nodes.start() if mistake == "closed" else None
    address = {"none": "", "copied": entry.url, "closed": stopped and stopped.url}[mistake]
    owner = module_nodes.start({"lease": 60}, node_url=address)
    if stopped:
        stopped.stop()
    session_id = (await owner.create())["id"]
    response = await entry.request("GET", f"/v1/sessions/{session_id}")
    assert response.status_code == 503
    assert detail in response.json()["detail"]
    assert entry.log.count(response.headers["x-request-id"]) < 40
    assert (await owner.turn(session_id, "still here"))["stopReason"] == "completed"


async def test_the_address_of_a_node_needs_no_place_in_allowed_hosts(nodes):
    auth = {"api_keys": [KEY], "allowed_hosts": ["agents.example"]}
    owner = nodes.start(auth=auth, node_url="http://node-a:8787")
    for host, status in (("node-a:8787", 200), ("node-z:8787", 403)):
        assert (await owner.request("GET", "/v1/sessions", headers={"Host": host})).status_code == status


def test_a_node_does_not_start_without_keys(tmp_path, nodes):
    with pytest.raises(AssertionError, match=r"database_url needs auth\.api_keys"):
        Gateway(tmp_path, {"database_url": nodes.database_url}).start()
