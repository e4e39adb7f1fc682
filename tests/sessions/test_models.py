"""Model settings, fallback models, structured output and finish reasons, through a real gateway."""

import pytest

from tests.support.chat import ONE_TURN_AT_A_TIME, Problem, configuration
from tests.support.gateway import Gateway
from tests.support.provider import Call, Finish, HttpError, Usage

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = configuration(model_server, steps_per_turn=12)
    config["providers"]["main"] |= {"max_attempts": 2}
    config["providers"]["capped"] = {"base_url": model_server.url, "max_output_tokens": 50, "models": ["m"]}
    config["providers"]["claude"] = {"base_url": model_server.url, "api": "anthropic", "models": ["m"]}
    config["runtimes"] = {"default": {}, "plain": ONE_TURN_AT_A_TIME}
    config["agents"] = {
        "tuned": {"model_settings": {"temperature": 0.2, "top_p": 0.5, "max_output_tokens": 40}},
        "spare": {"fallback_models": ["capped/m", "larger"]},
    }
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


def sampling(request):
    return [request.body.get(key) for key in ("temperature", "top_p", "max_tokens")]


async def answer(chat, **more):
    (request,) = await chat.gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content="seen", **more)
    return await chat.ended(request["turnId"])


async def test_the_narrowest_setting_wins_key_by_key(gateway, new_chat, provider):
    chat = await new_chat(gateway, agent="tuned", modelSettings={"topP": 0.9})
    await (await chat.tab()).call("turn/start", input="a", modelSettings={"temperature": 0}, wait=True)
    await chat.say("b")
    patched = await gateway.ok("PATCH", chat.path, {"modelSettings": {"maxOutputTokens": 30}})
    await (await chat.fork()).say("c")
    assert list(map(sampling, provider.requests)) == [[0, 0.9, 40], [0.2, 0.9, 40], [0.2, 0.5, 30]]
    assert patched["modelSettings"] == {"temperature": 0.2, "topP": 0.5, "maxOutputTokens": 30}
    assert (await chat.events("session/updated"))[-1]["modelSettings"] == patched["modelSettings"]


async def test_a_call_is_forced_in_the_first_round_only(chat, provider):
    provider.reply(Call("look"))
    await chat.start("go", modelSettings={"toolChoice": {"name": "look"}})
    await answer(chat)
    first, second = (request.body.get("tool_choice") for request in provider.requests)
    assert (first["function"]["name"], second) == ("host__look", None)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"modelSettings": {"temperature": 3}}, "temperature"),
        ({"modelSettings": {"top_p": 0.5}}, "top_p"),
        ({"modelSettings": {"toolChoice": {"name": "nothing"}}}, "nothing"),
        ({"outputSchema": {"type": "text"}}, "outputSchema"),
        ({"outputSchema": {"pattern": "(a"}}, "outputSchema"),
        ({"outputSchema": {"$ref": "#/$defs/missing"}}, "outputSchema"),
    ],
)
async def test_a_bad_option_is_refused_by_name(chat, body, named):
    refusal = await chat.refused("turn/start", input="hi", **body)
    assert (refusal.kind, named in refusal.message) == ("invalid_request", True)
    assert await chat.events("turn/accepted") == []


async def test_a_setting_must_suit_the_model_and_its_fallbacks(gateway, new_chat):
    large = {"maxOutputTokens": 51}
    refusals = [
        Problem(await gateway.request("POST", "/v1/sessions", {"model": "capped/m", "modelSettings": large})),
        await (await new_chat(gateway, agent="spare")).refused("turn/start", input="a", modelSettings=large),
        await (await new_chat(gateway, modelSettings=large)).refused("session/model/set", model="capped/m"),
    ]
    assert [(each.kind, "maxOutputTokens" in each.message) for each in refusals] == [
        ("unsupported", True)
    ] * 3


async def test_users_may_not_choose_settings_or_read_requests(gateway):
    token, warm = await gateway.token("ann"), {"modelSettings": {"temperature": 1}}
    session = await gateway.create(agent="tuned", owner="ann", modelSettings={"topP": 1})
    path, turn = f"/v1/sessions/{session['id']}", await gateway.turn(session["id"], "hi", token=token)
    for request in [
        ("POST", "/v1/sessions", {"agent": "tuned", **warm}),
        ("PATCH", path, warm),
        ("PATCH", path, {"modelSettings": None}),
        ("POST", f"{path}/turns", {"input": "hi", **warm}),
        ("GET", f"{path}/turns/{turn['turnId']}/model-requests"),
    ]:
        assert (await gateway.request(*request, token=token)).status_code == 403, request


async def test_what_a_runtime_cannot_do_is_unsupported(gateway, new_chat):
    chat = await new_chat(gateway, runtime="plain")
    await chat.say("no context to clear yet", context="")
    turn = await chat.say("hi", context="the shop")
    refusals = [
        await chat.refused("turn/start", input="a", modelSettings={"topP": 1}),
        await chat.refused("turn/start", input="a", outputSchema=CITY),
        await chat.refused("turn/start", input="a", context=""),
        await chat.problem(f"/turns/{turn['turnId']}/model-requests"),
        Problem(await gateway.request("POST", "/v1/sessions", {"runtime": "plain", "agent": "spare"})),
    ]
    assert [refusal.kind for refusal in refusals] == ["unsupported"] * 5
    assert ("the shop" in chat.provider.requests[-1].prompt, turn["finishReason"]) == (True, "stop")
    can = {each["name"]: each["capabilities"] for each in (await gateway.get("/v1/runtimes"))["runtimes"]}
    for name in ("modelSettings", "fallbackModels", "outputSchema", "newestContext", "modelRequests"):
        assert (can["default"][name], can["plain"][name]) == (True, False)


async def test_a_fallback_gives_one_round_and_the_ledger_counts_each_model(gateway, new_chat, provider):
    chat = await new_chat(gateway, agent="spare", owner="fallen")
    down = HttpError(503, "down", {"Retry-After": "0"})
    for reply in (
        [down],
        [down],
        [HttpError(401, "bad key")],
        [Call("look"), Usage(100, 1)],
        ["ok", Usage(7, 2)],
    ):
        provider.reply(*reply)
    await chat.start("go")
    turn = await answer(chat)
    assert [request.model for request in provider.requests] == ["scripted"] * 2 + ["m", "larger", "scripted"]
    assert (turn["model"], turn["usage"]["totalTokens"]) == ("main/scripted", 110)
    provider.reply(HttpError(401, "bad key"))
    assert (await chat.say("again"))["model"] == "capped/m"
    ledger = (await gateway.get("/v1/usage?owner=fallen"))["usage"]
    assert sorted((row["model"], row["totalTokens"]) for row in ledger) == [
        *(("capped/m", 15), ("main/larger", 101), ("main/scripted", 9))
    ]


async def test_an_answer_is_mended_until_it_passes_and_tools_still_work(chat, provider):
    for reply in (Call("look"), "Oslo, I think", '{"city": 1}', '```json\n{"city": "Oslo"}\n```'):
        provider.reply(reply)
    await chat.start("where?", outputSchema=CITY)
    turn = await answer(chat)
    assert (turn["stopReason"], turn["output"]) == ("completed", {"city": "Oslo"})
    assert "/city" in provider.requests[-1].prompt
    assert (await chat.events("turn/completed"))[-1]["output"] == {"city": "Oslo"}
    assert "output" not in await chat.say("thanks")


async def test_an_answer_that_never_passes_or_is_cut_ends_in_error(chat, provider):
    provider.respond = lambda request: "{}"
    turn = await chat.say("where?", outputSchema=CITY)
    assert (turn["stopReason"], "output" in turn, len(provider.requests)) == ("error", False, 3)
    assert '"city" is a required property' in turn["error"]
    cut = await chat.say("how many?", "12", Finish("length"), outputSchema={"type": "integer"})
    assert (cut["stopReason"], cut["finishReason"], "output" in cut) == ("error", "length", False)


async def test_the_schema_holds_after_the_runtime_is_lost(chat, provider):
    for reply in (Call("look"), "no", '{"city": "Oslo"}'):
        provider.reply(reply)
    await chat.start("where?", outputSchema=CITY, modelSettings={"temperature": 1, "toolChoice": "required"})
    await chat.gateway.pending(chat.id)
    await chat.gateway.kill_runtimes()
    assert (await answer(chat, context="the map"))["output"] == {"city": "Oslo"}
    last = provider.requests[-1]
    assert (last.body["temperature"], last.body.get("tool_choice"), b"the map" in last.raw) == (1, None, True)


async def test_the_log_has_the_cause_of_a_retry_or_a_fallback_but_not_the_providers_words(
    gateway, new_chat, provider
):
    provider.reply(HttpError(429, "slow down, MY DIARY", {"Retry-After": "0"}))
    provider.reply(HttpError(400, "cannot read MY DIARY"))
    chat = await new_chat(gateway, agent="spare")
    assert (await chat.say("MY DIARY"))["stopReason"] == "completed"
    first, second = (line for line in gateway.log.splitlines() if chat.id in line and "tried again" in line)
    assert ("HTTP 429, rate limit" in first, "HTTP 400, refused" in second) == (True, True)
    assert ("warning" in first.lower(), "DIARY" in gateway.log) == (True, False)


@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_a_cut_answer_says_so_and_none_of_its_calls_runs(chat, reason):
    turn = await chat.say("go", "I will", Call("click"), Finish(reason))
    assert (turn["stopReason"], turn["finishReason"]) == ("completed", reason)
    (ending,), last = await chat.events("turn/completed"), (await chat.messages())[-1]
    assert (ending["finishReason"], last["finishReason"], last["content"]) == (reason, reason, "I will")
    assert await chat.events("item/tool_request") == []
    assert (await chat.say("and now?"))["finishReason"] == "stop"


async def test_reasoning_and_cache_writes_reach_the_turn_and_the_ledger(gateway, new_chat):
    chat = await new_chat(gateway, model="claude/m", owner="writer")
    written = await chat.say("a", "ok", Usage(100, 20, cache_write=60))
    await chat.call("session/model/set", model="main/scripted")
    reasoned = await chat.say("b", "ok", Usage(100, 20, reasoning=15))
    ledger = (await gateway.get("/v1/usage?owner=writer"))["usage"]
    for rows in ([written["usage"], reasoned["usage"]], ledger):
        assert [(row["cacheWriteTokens"], row["reasoningTokens"]) for row in rows] == [(60, 0), (0, 15)]
    chat = await new_chat(gateway, model="claude/m")
    refused = await chat.say("c", Finish("refusal", detail="not that"))
    assert (refused["finishReason"], "not that" in refused["finishDetail"]) == ("content_filter", True)


async def test_a_subagent_that_loops_fails_alone(gateway, new_chat, provider):
    def respond(request):
        if request.texts("user")[0] == "go":
            jobs = [{"name": name, "task": name} for name in ("loop", "work")]
            return "done" if len(request.messages) > 2 else Call("dispatch_subagent", {"subagents": jobs})
        return Call("nothing") if request.prompt == "loop" else "worked"

    provider.respond = respond
    chat = await new_chat(gateway, subagents=True)
    assert (await chat.say("go"))["stopReason"] == "completed"
    ended = {
        item["event"]["name"]: item["event"].get("error") for item in await chat.events("item/subagent_end")
    }
    assert (ended["work"], "share of the turn's model rounds" in ended["loop"]) == (None, True)
