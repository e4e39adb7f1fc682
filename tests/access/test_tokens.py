"""Minted tokens, and the ways in which a credential is shown."""

import asyncio
import base64
import json
import time
from contextlib import closing
from datetime import datetime
from urllib.parse import quote

import jwt
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.support.gateway import KEY
from tests.support.refusals import refused, upgrade
from tests.support.waiting import PATIENCE, until

ODD_KEY = "second/key+with=base64==0123456789"
CONFIG = {"auth": {"api_keys": [KEY, ODD_KEY]}}


async def status(gateway, token, **options):
    return (await gateway.request("GET", "/v1/runtimes", token=token, **options)).status_code


async def with_short_token(gateway, user, attempt):
    """Run `attempt` with ever longer tokens, until it gets in before one expires."""
    for lifetime in (2, 5, 15, 45):
        if await attempt(await gateway.token(user, expiresIn=lifetime)):
            return
    pytest.fail("no token lasted long enough")


@pytest.mark.parametrize("more", [{}, {"expiresIn": None, "sessionId": None}, {"expiresIn": 900.0}])
async def test_a_token_lasts_fifteen_minutes_unless_told_and_is_not_cached(gateway, more):
    before = time.time()
    response = await gateway.request("POST", "/v1/tokens", {"user": "ann", **more})
    expires_at = datetime.fromisoformat(response.json()["expiresAt"]).timestamp()
    assert before + 900 <= expires_at <= time.time() + 901
    assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "user"),
        ({"user": ""}, "user"),
        ({"user": "ann\n"}, "user"),
        ({"user": "a" * 257}, "user"),
        ({"user": "ann", "expiresIn": 0}, "expiresIn"),
        ({"user": "ann", "expiresIn": 86401}, "expiresIn"),
        ({"user": "ann", "operator": True}, "operator"),
    ],
)
async def test_a_bad_request_for_a_token_names_the_field(gateway, body, field):
    refused(await gateway.request("POST", "/v1/tokens", body), 422, "invalid_request", field)


async def test_a_session_token_is_minted_only_for_the_owner(gateway):
    for session in (await gateway.create(owner="bob"), await gateway.create()):
        response = await gateway.request("POST", "/v1/tokens", {"user": "ann", "sessionId": session["id"]})
        refused(response, 422, "invalid_request", "sessionId")


@pytest.mark.parametrize(
    "name", ["auth0|5f7c", "zoë@example.test", "a'; DROP TABLE sessions; --", "../x", "%"]
)
async def test_a_users_name_is_only_text(gateway, name):
    token = await gateway.token(name)
    session = await gateway.create(token=token)
    assert session["owner"] == name
    assert [s["id"] for s in (await gateway.get("/v1/sessions", token=token))["sessions"]] == [session["id"]]
    await gateway.ok("DELETE", "/v1/tokens", params={"user": name})
    assert await status(gateway, token) == 401


async def test_expiry_ends_a_socket_and_an_event_stream_but_not_the_turn(gateway, user):
    session_id = (await gateway.create(owner=user, tools=[{"name": "go"}]))["id"]
    await gateway.turn(session_id, "/call go {}", wait=False)
    pending = await gateway.pending(session_id)

    async def attempt(token):
        path, accept = f"/v1/sessions/{session_id}/events", {"Accept": "text/event-stream"}
        async with gateway.socket(session_id, token=token) as socket:
            stream = await gateway.request("GET", path, token=token, headers=accept)  # returns at its end
            assert await socket.closed() == 4401
        refused(await gateway.request("GET", path, token=token), 401, "unauthenticated", "expired")
        return stream.status_code == 200

    await with_short_token(gateway, user, attempt)
    assert await gateway.pending(session_id) == pending


async def test_a_refreshed_socket_outlives_its_first_token(gateway, user, token):
    session_id = (await gateway.create(token=token))["id"]

    async def attempt(short):
        async with (
            gateway.socket(session_id, token=short) as kept,
            gateway.socket(session_id, token=short) as left,
        ):
            if not left.session:
                return False
            try:
                refreshed = await kept.call("auth/refresh", token=token + "\n")
            except (AssertionError, ConnectionClosed):
                assert await kept.closed() == 4401
                return False
            assert "expiresAt" in refreshed
            assert await left.closed() == 4401
            assert (await kept.call("turn/start", input="still here", wait=True))["text"] == "still here"
            return True

    await with_short_token(gateway, user, attempt)


async def test_a_refresh_changes_neither_user_nor_scope(gateway, user, token):
    session_id = (await gateway.create(token=token))["id"]
    async with gateway.socket(session_id, token=await gateway.token(user, sessionId=session_id)) as socket:
        for other in (token, KEY, await gateway.token("somebody")):
            assert (await socket.refused("auth/refresh", token=other)).kind == "forbidden"
        for junk in ("", "junk"):
            assert (await socket.refused("auth/refresh", token=junk)).kind == "unauthenticated"
        assert (await socket.refused("session/model/set", model="demo/echo")).kind == "forbidden"


async def test_revocation_ends_that_users_streams_and_tokens_alone(gateway, user, token):
    session_id = (await gateway.create(token=token))["id"]
    narrow, bystander = await gateway.token(user, sessionId=session_id), await gateway.token(f"not-{user}")
    async with (
        gateway.socket(session_id, token=token) as wide_socket,
        gateway.socket(session_id, token=narrow) as narrow_socket,
        gateway.sse(f"/v1/sessions/{session_id}/events", token=token) as stream,
        gateway.socket(session_id) as operators,
        gateway.socket((await gateway.create(token=bystander))["id"], token=bystander) as bystanders,
    ):
        await gateway.ok("DELETE", f"/v1/tokens?user={user}")
        await operators.call("turn/start", input="after the revocation", wait=True)
        assert (await wide_socket.closed(), await narrow_socket.closed()) == (4401, 4401)
        assert wide_socket.events == narrow_socket.events == [frame async for frame in stream] == []
        assert await bystanders.call("ping") == {}
    for revoked in (token, narrow):
        refused(
            await gateway.request("GET", "/v1/runtimes", token=revoked), 401, "unauthenticated", "revoked"
        )
        assert await upgrade(gateway, session_id, token=revoked) == 4401
    assert await status(gateway, await gateway.token(user)) == 200


async def test_a_body_that_is_held_back_until_after_a_revocation_opens_no_lasting_stream(
    gateway, user, token
):
    session_id = (await gateway.create(owner=user, tools=[{"name": "go", "executor": "server"}]))["id"]
    await gateway.turn(session_id, "/call go {}", wait=False)
    body = json.dumps({"threadId": "t", "runId": "r", "messages": []}).encode()
    head = [
        f"POST /v1/sessions/{session_id}/agui HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {token}",
    ]
    head += [f"Content-Length: {len(body)}", "Expect: 100-continue", "Connection: close", "", ""]
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    with closing(writer):
        writer.write("\r\n".join(head).encode())
        assert b" 100 " in await reader.readline()  # so it has been admitted
        await gateway.ok("DELETE", f"/v1/tokens?user={user}")
        writer.write(body)
        assert b"revoked" in await asyncio.wait_for(reader.read(), PATIENCE)


async def test_a_token_and_its_revocation_survive_a_restart_and_fit_no_other_gateway(gateway, start_gateway):
    other = start_gateway({"auth": {"api_keys": [KEY]}})
    kept, revoked = await other.token("ann"), await other.token("bob")
    await other.ok("DELETE", "/v1/tokens?user=bob")
    other.kill()
    other.start()
    assert (await status(other, kept), await status(other, revoked)) == (200, 401)
    assert await status(gateway, kept) == 401


async def test_an_altered_token_is_refused(gateway, token):
    head, _, signature = token.split(".")
    claims = jwt.decode(token, options={"verify_signature": False}) | {"sub": "somebody"}
    body = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    unsigned, by_key = jwt.encode(claims, None, "none"), jwt.encode(claims, KEY)
    for altered in (f"{head}.{body}.{signature}", unsigned, by_key, token[:-4], "..", KEY[:-1], "x" * 20_000):
        response = await gateway.request("GET", "/v1/runtimes", token=altered)
        refused(response, 401, "unauthenticated", "not valid")
        assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("form", ["bearer {}", "BEARER {}", "Bearer   {}", "Bearer\t{}"])
async def test_the_header_may_be_written_in_any_case_and_spacing(gateway, token, form):
    for credential in (KEY, ODD_KEY, token):
        assert await status(gateway, None, headers={"authorization": form.format(credential)}) == 200


async def test_a_credential_counts_nowhere_but_in_its_header(gateway):
    for headers in ({"Authorization": KEY}, {"Authorization": f"Basic {KEY}"}, {"Cookie": f"token={KEY}"}):
        assert await status(gateway, None, headers=headers) == 401
    assert await status(gateway, None, headers={"Authorization": b"Bearer \xff\xfe"}) == 401
    assert await status(gateway, None, params={"token": KEY, "access_token": KEY}) == 401
    assert await upgrade(gateway, (await gateway.create())["id"], token=None, access_token=KEY) == 4401


async def test_a_browser_shows_its_token_as_a_subprotocol(gateway, token):
    url = f"ws{gateway.url[4:]}/v1/sessions/{(await gateway.create(token=token))['id']}/ws"
    for credential in (token, quote(ODD_KEY, safe="")):
        async with connect(url, subprotocols=["turngate.v1", f"bearer.{credential}"], proxy=None) as socket:
            assert socket.subprotocol == "turngate.v1"
            assert credential not in str(socket.response.headers)
            assert json.loads(await socket.recv())["method"] == "session/attached"
    async with connect(url, subprotocols=["bearer.wrong", "turngate.v1"], proxy=None) as socket:
        assert socket.subprotocol == "turngate.v1"  # or a browser would hide the close code
        assert await until(lambda: socket.close_code) == 4401
