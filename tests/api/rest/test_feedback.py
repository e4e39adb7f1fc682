"""Rating turns."""

from tests.support.gateway import KEY
from tests.support.refusals import refused
from turngate.client import Client


async def shown(gateway, session_id):
    return [message.get("feedback") for message in await gateway.messages(session_id)]


async def test_a_rating_shows_on_the_turn_and_its_answers_until_it_is_taken_back(gateway, user):
    async with Client(gateway.url, KEY) as client:
        session = await client.create_session(owner=user)
        first, _ = [(await session.ask(text)).turn_id for text in ("one", "two")]
        await session.rate(first, "up")
        for _ in range(2):
            await session.rate(first, "down", comment=" wrong\n")
        down = {"rating": "down", "comment": "wrong"}
        assert (await session.turn(first)).feedback.comment == "wrong"
        assert await shown(gateway, session.id) == [None, down, None, None]

        fork = await session.fork()
        assert await shown(gateway, fork.id) == [None] * 4
        await fork.rate(first, "up")
        assert (await shown(gateway, fork.id))[1] == {"rating": "up", "comment": None}

        await session.rate(first, None)
        assert (await session.turn(first)).feedback is None
        assert await shown(gateway, session.id) == [None] * 4
    events = await gateway.events(session.id)
    assert [e["params"]["rating"] for e in events if e["method"] == "turn/rated"] == ["up", "down", None]


async def test_a_rating_that_cannot_be_kept_is_refused_with_its_cause(gateway):
    session_id = (await gateway.create(tools=[{"name": "go"}]))["id"]
    ended = (await gateway.turn(session_id, "hello"))["turnId"]
    running = (await gateway.turn(session_id, "/call go {}", wait=False))["turnId"]
    for turn_id, body, *expected in (
        (running, {"rating": "up"}, 409, "turn_active", "ended"),
        ("turn_" + "0" * 32, {"rating": "up"}, 404, "not_found", "turn"),
        (ended, {}, 422, "invalid_request", "rating"),
        (ended, {"rating": 5}, 422, "invalid_request", "rating"),
        (ended, {"rating": None, "comment": "hm"}, 422, "invalid_request", "comment"),
        (ended, {"rating": "up", "comment": "x" * 4097}, 422, "invalid_request", "comment"),
    ):
        path = f"/v1/sessions/{session_id}/turns/{turn_id}/feedback"
        refused(await gateway.request("PUT", path, body), *expected)
