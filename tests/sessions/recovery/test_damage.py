"""One session is damaged in a SQLite store that otherwise works."""

import pytest

from tests.support.damage import change_store
from tests.support.gateway import KEY
from turngate.client import Client, TurngateError


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE records SET value = zeroblob(length(value)) WHERE true",
        "UPDATE records SET value = x'00' WHERE key = 'state'",
        "DELETE FROM records WHERE key = 'config'",
    ],
    ids=["overwritten", "cut short", "missing"],
)
async def test_it_is_named_hides_no_other_and_only_its_owner_can_delete_it(start_gateway, damage):
    gateway = start_gateway({"auth": {"api_keys": [KEY]}})
    ann, bob = await gateway.token("ann"), await gateway.token("bob")
    damaged_id, sound_id = [(await gateway.create(token=ann))["id"] for _ in range(2)]
    path, narrow = f"/v1/sessions/{damaged_id}", await gateway.token("ann", sessionId=damaged_id)
    change_store(gateway, damage, damaged_id)

    problem = (await gateway.request("GET", path, token=ann)).json()
    assert (problem["status"], problem["retryable"], "damaged" in problem["detail"]) == (500, False, True)
    async with gateway.socket(damaged_id, token=ann) as socket:
        assert socket.close_code == 4500
    listed = (await gateway.get("/v1/sessions", token=ann))["sessions"]
    assert [session["id"] for session in listed] == [sound_id]
    assert (await gateway.request("GET", "/readyz")).is_success

    tries = [await gateway.request("DELETE", path, token=token) for token in (bob, narrow, ann, ann)]
    assert [response.status_code for response in tries] == [404, 403, 204, 404]
    assert (await gateway.turn(sound_id, "hello", token=ann))["text"] == "hello"


@pytest.mark.parametrize("key", ["state", "open/call/%/call"])
async def test_its_open_turn_gives_up_its_quota_slot(start_gateway, key):
    gateway = start_gateway({"auth": {"api_keys": [KEY]}, "limits": {"running_turns_per_user": 1}})
    ann = await gateway.token("ann")
    damaged_id, sound_id = [(await gateway.create(token=ann, tools=[{"name": "click"}]))["id"] for _ in "ab"]
    await gateway.turn(damaged_id, "/call click {}", token=ann, wait=False)
    await gateway.pending(damaged_id)
    change_store(gateway, f"UPDATE records SET value = x'00' WHERE key LIKE '{key}'", damaged_id)

    assert (await gateway.turn(sound_id, "hello", token=ann))["text"] == "hello"
    assert (await gateway.request("GET", f"/v1/sessions/{damaged_id}")).status_code == 500


async def test_a_damaged_history_ends_the_turn_with_the_cause_and_a_reset_mends_it(start_gateway):
    gateway = start_gateway()
    session_id = (await gateway.create())["id"]
    await gateway.turn(session_id, "first")
    change_store(gateway, "UPDATE records SET value = zeroblob(64) WHERE key LIKE 'history/%'", session_id)

    failed = await gateway.turn(session_id, "second")
    assert (failed["stopReason"], failed["retryable"], "damaged" in failed["error"]) == ("error", False, True)
    await gateway.ok("POST", f"/v1/sessions/{session_id}/reset")
    assert (await gateway.turn(session_id, "third"))["text"] == "third"


async def test_a_damaged_log_is_a_final_error_for_whoever_reads_it(start_gateway):
    gateway = start_gateway({"auth": {"api_keys": [KEY]}})
    session_id = (await gateway.create())["id"]
    await gateway.turn(session_id, "first")
    change_store(gateway, "UPDATE log SET frames = zeroblob(64) WHERE true", session_id)

    problem = (await gateway.request("GET", f"/v1/sessions/{session_id}/events")).json()
    assert (problem["status"], problem["retryable"], "damaged" in problem["detail"]) == (500, False, True)
    async with Client(gateway.url, KEY) as client:
        with pytest.raises(TurngateError, match="damaged") as caught:
            await anext(client.session(session_id).events(after=0))
    assert (caught.value.status, caught.value.retryable) == (500, False)
    assert (await gateway.turn(session_id, "second"))["text"] == "second"
