"""The ledger that an operator bills from."""

from tests.conformance.harness import image
from tests.support.files import PNG
from tests.support.gateway import KEY
from tests.support.provider import Call, Gate, HttpError, NoUsage, Usage
from tests.support.refusals import refused

COUNTS = (
    "promptTokens",
    "completionTokens",
    "totalTokens",
    "cachedTokens",
    "reasoningTokens",
    "cacheWriteTokens",
)


async def ledger(gateway, owner):
    return (await gateway.get(f"/v1/usage?owner={owner}"))["usage"]


async def test_a_turn_is_one_entry_that_sums_its_rounds_and_outlives_the_session(gateway, model, user, token):
    model.reply(Call("no_such_tool"), Usage(100, 10, cached=40), when=user)
    model.reply("done", Usage(200, 20, cached=60), when=user)
    session_id = (await gateway.create(token=token, model="main/scripted"))["id"]
    for _ in range(2):
        turn = await gateway.turn(session_id, user, token=token, idempotencyKey="once")
    await gateway.ok("POST", f"/v1/sessions/{session_id}/fork", token=token)
    (entry,) = await ledger(gateway, user)
    assert (
        [entry[name] for name in COUNTS]
        == [turn["usage"][name] for name in COUNTS]
        == [300, 30, 330, 100, 0, 0]
    )
    about = {"sessionId": session_id, "turnId": turn["turnId"], "model": "main/scripted", "estimated": False}
    assert about.items() <= entry.items()
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}", token=token)
    assert await ledger(gateway, user) == [entry]


async def test_what_the_provider_does_not_report_is_estimated_and_marked(gateway, model, user, token):
    model.reply("word " * 400, NoUsage(), when=user)
    await gateway.turn((await gateway.create(token=token, model="main/scripted"))["id"], user + " long" * 800)
    (entry,) = await ledger(gateway, user)
    assert (entry["estimated"], entry["completionTokens"]) == (True, 500)
    assert entry["promptTokens"] >= 1000


async def test_leaving_before_the_providers_count_does_not_make_an_answer_free(gateway, model, user, token):
    for method, route, ephemeral in (
        ("POST", "/interrupt", False),
        ("DELETE", "", False),
        ("DELETE", "", True),
    ):
        model.reply("word " * 400, Gate(), when=user)
        session_id = (await gateway.create(token=token, model="main/scripted", ephemeral=ephemeral))["id"]
        async with gateway.socket(session_id, token=token) as socket:
            await socket.call("turn/start", input=user)
            await socket.next("item/token")
        await gateway.ok(method, f"/v1/sessions/{session_id}{route}", token=token)
    assert [(e["estimated"], e["completionTokens"]) for e in await ledger(gateway, user)] == [(True, 500)] * 3


async def test_a_request_cut_off_before_any_answer_counts_and_its_image_is_not_words(
    gateway, model, user, token
):
    model.reply(Gate(), when=user)
    session_id = (await gateway.create(token=token, model="main/scripted"))["id"]
    parts = [{"type": "text", "text": user + " long" * 800}, image(PNG + bytes(2_000_000))]
    async with gateway.socket(session_id, token=token) as socket:
        await socket.call("turn/start", input=parts)
        await socket.next("item/request_provenance")
        await socket.call("turn/interrupt")
    (entry,) = await ledger(gateway, user)
    assert (entry["estimated"], entry["completionTokens"]) == (True, 0)
    assert 1000 + 1600 < entry["promptTokens"] < 4000


async def test_a_request_that_the_provider_refuses_is_free(gateway, model, user, token):
    model.reply(HttpError(400), when=user)
    turn = await gateway.turn((await gateway.create(token=token, model="main/scripted"))["id"], user)
    (entry,) = await ledger(gateway, user)
    assert (turn["stopReason"], entry["totalTokens"]) == ("error", 0)


async def test_a_cursor_reads_each_entry_once_even_across_a_crash(start_gateway):
    gateway = start_gateway({"auth": {"api_keys": [KEY]}})
    sessions = [await gateway.create(owner="ann"), await gateway.create(owner="bob"), await gateway.create()]
    turns = [(await gateway.turn(session["id"], "hello"))["turnId"] for session in sessions]
    first = await gateway.get("/v1/usage?limit=2")
    gateway.kill()
    gateway.start()
    last = await gateway.get(f"/v1/usage?limit=2&cursor={first['nextCursor']}")
    entries = [(entry["owner"], entry["turnId"]) for entry in first["usage"] + last["usage"]]
    assert (entries, last["nextCursor"]) == (list(zip(["ann", "bob", None], turns, strict=True)), None)

    later = await gateway.turn(sessions[0]["id"], "again")
    news = await gateway.get(f"/v1/usage?cursor={last['usage'][-1]['cursor']}")
    assert [entry["turnId"] for entry in news["usage"]] == [later["turnId"]]
    refused(await gateway.request("GET", "/v1/usage?cursor=-1"), 409, "bad_cursor", "cursor")
