"""What the model is sent of contexts and refused messages, and the operator's view of each request."""

import base64
import random
import re

import pytest

from tests.support.provider import Call, Finish, HttpError, StreamError

PHOTO = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(30_000)).decode()
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PHOTO}"}}


def contexts(request):
    return re.findall(r"<context>\\n(.*?)\\n</context>", request.raw.decode())


async def sent(chat, turn):
    return (await chat.get(f"/turns/{turn['turnId']}/model-requests"))["requests"]


async def test_only_the_newest_context_is_sent(chat, provider):
    turns = [await chat.say(f"turn {n}", context=c) for n, c in enumerate(["a", "b", None, "b", "", None])]
    assert list(map(contexts, provider.requests)) == [["a"], ["b"], ["b"], ["b"], [], []]
    second, *_, fourth = provider.requests[1:4]
    assert fourth.messages[: len(second.messages)] == second.messages, "an unchanged context must not move"
    await (await chat.fork(beforeTurnId=turns[4]["turnId"])).say("in a fork")
    assert contexts(provider.requests[-1]) == ["b"]


async def test_a_tools_answer_brings_a_context_that_no_client_is_shown(chat, door, provider):
    await chat.say("first", context="the shop")
    request = await chat.ask("click")
    await door.call("tool/respond", requestId=request["requestId"], content="moved", context="the basket")
    await chat.ended(request["turnId"])
    await chat.say("and now?")
    assert list(map(contexts, provider.requests[-2:])) == [["the basket"]] * 2
    assert "basket" not in str(await chat.events())


async def test_the_operator_reads_exactly_what_each_round_sent(chat, provider):
    await chat.say("first", context="a")
    provider.reply(Call("nothing"))
    turn = await chat.say([{"type": "text", "text": "What is this?"}, IMAGE], context="b")
    requests = await sent(chat, turn)
    assert [request["model"] for request in requests] == ["main/scripted"] * 2
    for shown, real in zip(requests, provider.requests[1:], strict=True):
        image = shown["body"]["messages"][3]["content"][-1]
        assert "image of 30008 bytes" in image["image_url"]["url"]
        image.update(IMAGE)
        assert shown["body"] == real.body
    await chat.delete()
    assert (await chat.problem(f"/turns/{turn['turnId']}/model-requests")).kind == "not_found"


async def test_a_stopped_round_is_listed_too(chat, provider):
    turn_id, _ = await chat.hold()
    await chat.call("turn/interrupt")
    assert [request["body"] for request in await sent(chat, {"turnId": turn_id})] == [
        provider.requests[0].body
    ]


@pytest.mark.parametrize(
    "refusal",
    [
        [HttpError(400, "nein")],
        [HttpError(404, "?")],
        [Finish("content_filter")],
        ["I cannot", Finish("content_filter")],
        ["I", StreamError("nein")],
    ],
)
async def test_a_refused_input_stays_out_after_a_restart(chat, provider, refusal):
    provider.respond = lambda request: refusal if b"BLOCKED" in request.raw else "fine"
    await chat.say("remember me")
    assert (await chat.say("BLOCKED"))["text"] != "fine"
    if refusal[0] == "I":
        await chat.say("an answer that has begun is never repeated")
    chat = await chat.fork()  # A fork is restored from the stored history, as after a restart.
    assert (await chat.say("hello"))["text"] == "fine"
    chat, before = await chat.fork(), len(provider.requests)
    assert (await chat.say("again"))["text"] == "fine"
    (request,) = provider.requests[before:]
    assert {"remember me", "hello", "again"} <= set(request.texts("user"))


@pytest.mark.parametrize(
    ("field", "options", "requests"),
    [("tools", {}, 2), ("temperature", {"modelSettings": {"temperature": 1}}, 4)],
)
async def test_a_refusal_that_is_not_about_the_history_costs_few_requests_and_no_history(
    chat, provider, field, options, requests
):
    await chat.say("remember me")
    provider.respond = lambda request: HttpError(400, "nein") if field in request.body else "fine"
    await chat.say("first", **options)
    before = len(provider.requests)
    turn = await chat.say("second", **options)
    assert ("nein" in turn["error"], len(provider.requests) - before) == (True, requests)
    assert turn["usage"]["promptTokens"] <= 20, "only the probes that were answered may count"
    provider.respond = None
    await chat.say("third")
    assert provider.requests[-1].texts("user") == ["remember me", "first", "second", "third"]
