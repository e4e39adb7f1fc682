"""Revoking the application's own JWTs, and using a large one."""

import json
import time

import pytest
from websockets.asyncio.client import connect

from tests.access.test_jwks import KeyServer, ask, config, published, signed
from tests.support.gateway import Gateway
from tests.support.refusals import refused, upgrade
from turngate.access.caller import Caller
from turngate.access.tokens import check_not_revoked
from turngate.store.base import Revocation


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with KeyServer() as keys, Gateway(tmp_path_factory.mktemp("gateway"), config(keys)) as gateway:
        keys.publish(published("rsa"))
        yield gateway


async def test_earlier_jwts_are_refused_and_their_streams_end_but_a_new_one_works_at_once(gateway, user):
    old, undated = signed(sub=user, iat=int(time.time())), signed(sub=user)
    others = signed(sub=f"not-{user}")
    session_id = (await gateway.create(token=undated))["id"]
    async with (
        gateway.socket(session_id, token=old) as socket,
        gateway.sse(f"/v1/sessions/{session_id}/events", token=undated) as events,
    ):
        await gateway.ok("DELETE", "/v1/tokens", params={"user": user})
        new = signed(sub=user, iat=int(time.time()))
        assert await socket.closed() == 4401
        assert [event async for event in events] == []
    refused(await ask(gateway, old), 401, "unauthenticated", "revoked")
    refused(await ask(gateway, undated), 401, "unauthenticated", "`iat`")
    for token in (new, others, await gateway.token(user)):
        assert (await ask(gateway, token)).status_code == 200


def test_a_revocation_from_before_times_were_kept_refuses_no_jwt():
    assert check_not_revoked(Caller("ann", issued_at=0), {"ann": Revocation(generation=1, at=0)}) is None


async def test_a_9_kb_jwt_works_on_every_transport(gateway, user):
    token = signed(sub=user, groups="g" * 7000)
    assert len(token) > 9000
    session_id = (await gateway.create(token=token))["id"]
    assert await upgrade(gateway, session_id, token=token) == "open"
    url = f"ws{gateway.url[4:]}/v1/sessions/{session_id}/ws"
    async with connect(url, subprotocols=["turngate.v1", f"bearer.{token}"], proxy=None) as socket:
        assert json.loads(await socket.recv())["method"] == "session/attached"
