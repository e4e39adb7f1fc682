"""Several users doing what they like, when they like, on each runtime."""

import asyncio
import random
from collections import Counter

from tests.drivers.end_to_end.subject import CLICK, click, dispatch
from tests.support.gateway import RpcError
from tests.support.provider import Call, HttpError, Pause

SEED, USERS, ACTIONS = 1, 4, 60
TOOLS = [CLICK, {"name": "look", "capability": "read"}, {"name": "pay", "approval": True}]
# What a caller is told when another event got there first, or the runtime lacks a feature.
RACES = {"turn_active", "no_active_turn", "not_pending", "unsupported"}


def improvise(dice, request):
    # A runtime may join other text, such as a subagent's report, to the same message.
    if any("FINAL" in text for text in request.texts("user")):
        return "the end"
    replies = [["one ", Pause(0.02), "two"]] * 3 + [HttpError(400, "refused")]
    if "host__look" in request.tools:
        replies += [["hm ", click(), Call("look"), Call("look")], Call("pay")]
    if "dispatch_subagent" in request.tools:
        replies.append(dispatch("a task"))
    return dice.choice(replies)


def answer(socket, dice):
    """The call that answers one of the latest requests."""
    asked = [frame for frame in socket.events if frame["method"].endswith("_request")][-2:]
    if not asked:
        return "ping", {}
    event = dice.choice(asked)["params"]["event"]
    if event["type"] == "tool_request":
        return "tool/respond", {"requestId": event["request_id"], "content": "done"}
    return "permission/respond", {
        "requestId": event["request_id"],
        "decision": dice.choice(["allow_once", "deny"]),
    }


async def use(subject, dice):
    options = {"tools": TOOLS, "subagents": True} if subject.can("tools") else {}
    started = []  # from replies, which come before the turns' events
    async with subject.chat(model="fickle/small", **options) as socket:
        for _ in range(ACTIONS):
            method, params = dice.choice(
                [
                    *[("turn/start", {"input": "go"})] * 4,
                    *[answer(socket, dice)] * 6,
                    ("turn/start", {"input": "next", "ifBusy": "queue"}),
                    ("turn/steer", {"input": "mind this"}),
                    *[("turn/interrupt", {})] * 2,
                    ("session/reset", {}),
                    ("session/model/set", {"model": dice.choice(["fickle/large", "moody/opus"])}),
                ]
            )
            if (result := await attempt(socket, method, **params)) and method == "turn/start":
                started.append(result["turnId"])
            await asyncio.sleep(dice.choice([0, 0, 0.005, 0.03]))  # varies the timing; nothing depends on it
        for turn_id in reversed(started):
            await attempt(socket, "turn/interrupt", turnId=turn_id)
        last = await subject.gateway.turn(socket.session["id"], "FINAL", ifBusy="queue")
        await socket.wait(lambda: last["turnId"] in str(socket.all("turn/completed")))
    assert (last["stopReason"], last["text"]) == ("completed", "the end"), last["error"]
    assert [each["turnId"] for each in socket.all("turn/accepted")] == [*started, last["turnId"]]
    return socket


async def attempt(socket, method, **params):
    try:
        return await socket.call(method, **params)
    except RpcError as error:
        assert error.kind in RACES, error
        return None


async def test_every_turn_and_request_ends_once_and_the_provider_refuses_nothing(subject, provider):
    dice = random.Random(SEED)
    provider.respond = lambda request: improvise(dice, request)
    await subject.create()
    pids = await subject.pids()
    for socket in await asyncio.gather(*(use(subject, random.Random(SEED + user)) for user in range(USERS))):
        endings = socket.all("turn/completed")
        assert Counter(each["turnId"] for each in endings) == Counter(
            each["turnId"] for each in socket.all("turn/accepted")
        )
        assert [each["error"] for each in endings if "refused" not in (each["error"] or "refused")] == []
        asked = socket.all("item/tool_request") + socket.all("item/permission_request")
        assert Counter(each["event"]["request_id"] for each in asked) == Counter(
            each["requestId"] for each in socket.all("request/resolved")
        )
        calls = [each["event"]["call_id"] for each in socket.all("item/tool_request")]
        assert len(calls) == len(set(calls))
    assert await subject.pids() == pids
