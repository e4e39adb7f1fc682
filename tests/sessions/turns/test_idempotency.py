"""The same key gives the first result again."""

import asyncio

import pytest


async def post(gateway, path, key, body=None, **options):
    return await gateway.ok("POST", path, body, headers={"Idempotency-Key": key}, **options)


async def test_a_prompt_sent_again_after_a_reconnect_is_one_turn(gateway, chat, provider):
    turn_id, gate = await chat.hold("once", idempotencyKey="k")
    tab = await chat.tab()
    again = await tab.call("turn/start", input="once", idempotencyKey="k")
    assert (again["turnId"], again["status"]) == (turn_id, "running")
    gate.open()
    ended = await post(gateway, chat.path + "/turns", "k", {"input": "once", "wait": True})
    assert ended == await chat.ended(turn_id)
    assert await tab.call("turn/start", input="once", idempotencyKey="k") == ended
    assert len(provider.requests) == len(await chat.events("turn/accepted")) == 1


@pytest.mark.parametrize(("path", "body"), [("", None), ("/fork", None), ("/turns", {"input": "hi"})])
async def test_simultaneous_repeats_have_one_result(gateway, chat, path, body):
    path = chat.path + path if path else "/v1/sessions"
    results = await asyncio.gather(*(post(gateway, path, "race", body) for _ in range(6)))
    assert len({result.get("id") or result["turnId"] for result in results}) == 1


async def test_a_key_belongs_to_its_user_and_its_session(gateway, new_chat):
    tokens = [await gateway.token(user) for user in ("ann", "bob")]
    made = [await post(gateway, "/v1/sessions", "shared", token=token) for token in tokens]
    assert [session["owner"] for session in made] == ["ann", "bob"]
    chats = [await new_chat(gateway), await new_chat(gateway)]
    assert len({(await chat.say("hi", idempotencyKey="shared"))["turnId"] for chat in chats}) == 2
    assert len({(await post(gateway, chat.path + "/fork", "shared"))["id"] for chat in chats}) == 2


async def test_an_empty_key_is_no_key(gateway, chat):
    tokens = [await gateway.token(user) for user in ("ann", "bob")]
    made = [await post(gateway, "/v1/sessions", "", token=token) for token in tokens]
    assert [session["owner"] for session in made] == ["ann", "bob"]
    assert len({(await post(gateway, chat.path + "/fork", ""))["id"] for _ in range(2)}) == 2


async def test_a_refused_turn_does_not_use_up_its_key(chat):
    turn_id, gate = await chat.hold()
    assert (await chat.refused("turn/start", input="later", idempotencyKey="k")).kind == "turn_active"
    gate.open()
    await chat.ended(turn_id)
    assert (await chat.say("later", "now", idempotencyKey="k"))["text"] == "now"


async def test_keys_are_remembered_across_a_kill(gateway, provider):
    async def everything():
        path = "/v1/sessions/" + (await post(gateway, "/v1/sessions", "create"))["id"]
        turn = await post(gateway, path + "/turns", "turn", {"input": "hi", "wait": True})
        return path, turn, await post(gateway, path + "/fork", "fork")

    first = await everything()
    gateway.kill()
    gateway.start()
    assert await everything() == first
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("path", "first", "other"),
    [
        ("", {"title": "a"}, {"title": "b"}),
        ("", {"ephemeral": True}, {}),
        ("/fork", {}, {"beforeTurnId": "turn_" + "0" * 32}),
        ("/turns", {"input": "hi", "wait": True}, {"input": "bye"}),
        ("/turns", {"input": "hi", "wait": True}, {"input": "hi", "context": "another page"}),
    ],
)
async def test_a_key_with_another_request_is_refused(gateway, chat, path, first, other):
    path = chat.path + path if path else "/v1/sessions"
    result = await post(gateway, path, chat.id, first)
    refusal = await gateway.request("POST", path, other, headers={"Idempotency-Key": chat.id})
    assert (refusal.status_code, "idempotency key" in refusal.json()["detail"]) == (422, True)
    assert await post(gateway, path, chat.id, first) == result


async def test_the_order_of_keys_does_not_make_another_request(gateway):
    bodies = [{"metadata": {"a": 1, "b": 2}}, {"metadata": {"b": 2, "a": 1}}]
    assert len({(await post(gateway, "/v1/sessions", "order", body))["id"] for body in bodies}) == 1


async def test_a_steer_sent_again_is_one_steer(gateway, chat, door):
    turn_id, gate = await chat.hold("question", idempotencyKey="turn")
    await door.call("turn/steer", input="gently", idempotencyKey="k")
    await post(gateway, chat.path + "/steer", "k", {"input": "gently"})
    for text, key in [("harshly", "k"), ("question", "turn")]:
        assert (await door.refused("turn/steer", input=text, idempotencyKey=key)).kind == "invalid_request"
    gate.open()
    await chat.ended(turn_id)
    assert await door.call("turn/steer", input="gently", idempotencyKey="k") == {}
    assert len(await chat.events("turn/steered")) == 1
