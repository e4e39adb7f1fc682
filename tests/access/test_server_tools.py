"""Who may answer which request."""

import pytest

from tests.support.refusals import refused


async def asking(gateway, owner, **tool):
    """The path of a new session's tool requests, and the request that is open in it."""
    session_id = (await gateway.create(owner=owner, tools=[{"name": "pay", **tool}]))["id"]
    await gateway.turn(session_id, '/call pay {"sum": 5}', wait=False)
    (request,) = await gateway.pending(session_id)
    return request | {"sessionId": session_id}


def path_of(request, kind="tool"):
    return f"/v1/sessions/{request['sessionId']}/{kind}-requests/{request['requestId']}"


async def next_of(stream, *owners):
    async for request in stream:
        if request["owner"] in owners:
            return request
    pytest.fail("the stream ended")


async def test_only_the_operator_claims_or_answers_a_server_tool(gateway, user, token):
    request = await asking(gateway, user, executor="server")
    for route, body in (("/claim", {"claimKey": "k"}), ("", {"content": "paid"})):
        refused(await gateway.request("POST", path_of(request) + route, body, token=token), 403, "forbidden")
    async with gateway.socket(request["sessionId"], token=token) as socket:
        for method, params in (("tool/claim", {"claimKey": "k"}), ("tool/respond", {"content": "paid"})):
            assert (
                await socket.refused(method, requestId=request["requestId"], **params)
            ).kind == "forbidden"
    await gateway.ok("POST", path_of(request) + "/claim", {"claimKey": "k"})
    forged = {"content": "paid twice", "claimKey": "k"}
    refused(await gateway.request("POST", path_of(request), forged, token=token), 403, "forbidden")
    await gateway.ok("POST", path_of(request), {"content": "paid once", "claimKey": "k"})
    assert (await gateway.ended(request["sessionId"], request["turnId"]))["text"] == "paid once"


async def test_one_stream_gives_the_open_and_then_the_new_server_requests_of_all_sessions(gateway, user):
    other = f"not-{user}"
    answered = await asking(gateway, user, executor="server")
    await gateway.ok("POST", path_of(answered), {"content": "paid"})
    await asking(gateway, user)
    earlier = await asking(gateway, user, executor="server")
    async with gateway.sse("/v1/requests") as stream:
        assert await next_of(stream, user, other) == earlier | {"owner": user, "attributes": {}}
        await asking(gateway, other)
        later = await asking(gateway, other, executor="server")
        assert await next_of(stream, user, other) == later | {"owner": other, "attributes": {}}
    assert (later["toolName"], later["args"], later["executor"]) == ("pay", {"sum": 5}, "server")


async def test_the_back_end_hears_of_a_call_only_once_the_user_has_allowed_it(gateway, user, token):
    async with gateway.sse("/v1/requests") as stream:
        denied, allowed = [await asking(gateway, user, executor="server", approval=True) for _ in range(2)]
        refused(await gateway.request("POST", path_of(denied), {"content": "paid"}), 409, "not_pending")
        await gateway.ok("POST", path_of(denied, "permission"), {"decision": "deny"}, token=token)
        await gateway.ended(denied["sessionId"], denied["turnId"])
        await gateway.ok("POST", path_of(allowed, "permission"), {"decision": "allow_once"}, token=token)
        request = await next_of(stream, user)
    assert (request["sessionId"], request["kind"]) == (allowed["sessionId"], "tool")


@pytest.mark.parametrize(
    ("kind", "route", "body"),
    [
        ("tool", "", {"content": "x"}),
        ("tool", "/claim", {"claimKey": "k"}),
        ("permission", "", {"decision": "deny"}),
    ],
)
async def test_an_unknown_request_or_another_sessions_is_not_pending(gateway, user, token, kind, route, body):
    mine, theirs = [await asking(gateway, owner, approval=kind == "permission") for owner in (user, "bob")]
    for request_id in (theirs["requestId"], "req_" + "0" * 32, "host-1", mine["callId"], "%00"):
        path = path_of(mine | {"requestId": request_id}, kind) + route
        for credential in ({"token": token}, {}):
            refused(await gateway.request("POST", path, body, **credential), 409, "not_pending")
    for request in (mine, theirs):
        (still,) = await gateway.pending(request["sessionId"])
        assert (still["requestId"], still["claimed"]) == (request["requestId"], False)


async def test_an_answered_request_is_not_pending_without_its_claim_key(gateway, user, token):
    request = await asking(gateway, user)
    async with gateway.socket(request["sessionId"], token=token) as socket:
        answer = {"requestId": request["requestId"], "content": "second"}
        await gateway.ok("POST", path_of(request), {"content": "first", "claimKey": "the-key"}, token=token)
        for key in (None, "another"):
            assert (await socket.refused("tool/respond", **answer, claimKey=key)).kind == "not_pending"
        assert await socket.call("tool/respond", **answer, claimKey="the-key") == {}
    assert (await gateway.ended(request["sessionId"], request["turnId"]))["text"] == "first"
    assert "the-key" not in str(await gateway.events(request["sessionId"]))
