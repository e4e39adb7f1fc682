"""The driver's edges, with the scripted agent in its sandbox."""

import base64
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.drivers.acp.rig import PAINT, PROVIDER_KEY, Work, configuration, scripted
from tests.support.files import PNG
from tests.support.gateway import Gateway
from tests.support.provider import Call, Cut, Finish, Gate, HttpError, NoUsage, Usage
from tests.support.refusals import refused
from tests.support.waiting import until


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    runtimes = {"code": scripted(min_processes=1), "forgetful": scripted(env={"FORGETFUL": "1"})}
    config = configuration(model_server, runtimes, preset={"system_prompt": "Be brief."}, steps_per_turn=6)
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


async def test_host_tools_are_ordinary_requests(gateway, provider):
    work = await Work.create(gateway, provider, "code", tools=[PAINT | {"approval": True}])
    wrong, right = Call("host_paint", {}), Call("host_paint", {"color": "red"})
    turn_id = await work.start("Paint.", wrong, right, right, "Done.")
    await work.decide(await work.pending(), args={"color": "blue"})
    request = await work.pending()
    assert (request["kind"], request["args"]) == ("tool", {"color": "blue"})
    image = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"},
    }
    await work.respond(request, [{"type": "text", "text": "painted"}, image], details={"coats": 2})
    await work.decide(await work.pending(), "deny", reason="enough")
    assert (await work.ended(turn_id))["text"] == "Done."
    told = [request.results[0] for request in provider.requests[1:]]
    assert ("match its schema" in told[0], "painted (image)" in told[1], "enough" in told[2]) == (True,) * 3
    results = [message for message in await gateway.messages(work.id) if message["role"] == "tool"]
    assert [(it["isError"], it.get("details")) for it in results] == [
        (True, None),
        (False, {"coats": 2}),
        (True, None),
    ]
    assert len(await work.items("permission_request")) == 2  # The agent's own prompts were not shown.

    # This agent never fetches its tools again, so it is restarted for new ones, as it is for another model.
    await work.ok("PUT", "/tools", {"tools": [{"name": "look around"}]})
    await work.ok("PUT", "/model", {"model": "larger"})
    await work.say("Again.")
    last = provider.requests[-1]
    assert (last.model, last.tools[-1][:16], len(last.tools)) == ("larger", "host_look_around", 3)
    assert [text.count("Be brief.") for text in last.texts("user")] == [1, 0]
    assert await work.restorations() == ["exact"]


async def test_commands_edits_and_plans_are_shown_as_calls(gateway, provider):
    work = await Work.create(gateway, provider, "code", tools=[PAINT])
    entries = [{"content": "Edit", "priority": "high", "status": "in_progress"}]
    diff = {"type": "diff", "path": "/agent/workspace/a.txt", "oldText": "old", "newText": "new"}
    edit = {"toolCallId": "e", "title": "Edit", "kind": "edit", "status": "completed", "content": [diff]}
    updates = [{"sessionUpdate": "plan", "entries": entries}, {"sessionUpdate": "tool_call", **edit}]
    # A command that is spelt like a host tool must still be asked about.
    replies = (
        [Call("act", {"update": it}) for it in updates],
        Call("sh", {"command": "host_paint"}),
        "No.",
        "I see.",
    )
    turn_id = await work.start("Work.", *replies)
    request = await work.pending()
    assert (request["toolName"], request["args"]["command"]) == ("shell", "host_paint")
    await work.decide(request, "deny", reason="not that one")
    assert (await work.ended(turn_id))["text"] == "No.\n\nI see."
    assert "not that one" in provider.requests[-1].prompt
    diffs = [{"path": "a.txt", "oldText": "old", "newText": "new"}]
    assert [(call["name"], call["args"]) for call in await work.items("tool_call")] == [
        ("todo", {"title": "Plan", "entries": entries}),
        ("edit", {"title": "Edit", "paths": ["a.txt"], "diffs": diffs}),
        ("shell", {"title": "host_paint", "command": "host_paint", "input": {"command": "host_paint"}}),
    ]
    assert [result["is_error"] for result in await work.items("tool_result")] == [False, False, True]

    turn_id = await work.start("Twice.", *[Call("sh", {"command": "echo hi"})] * 2)
    await work.decide(await work.pending(), "allow_always")
    await work.ended(turn_id)
    assert (provider.requests[-1].results, (await work.ok("GET"))["allowedTools"]) == (["hi\n"], ["shell"])

    turn_id = await work.start("Wait.", Call("sh", {"command": "touch begun; sleep 600"}))
    await until(lambda: exists(work, "begun"))
    refused(await work.request("POST", "/steer", {"input": "hurry"}), 501, "unsupported")
    await work.ok("POST", "/interrupt", {})
    assert (await work.ended(turn_id))["stopReason"] == "interrupted"
    assert "may have run in part" in (await gateway.messages(work.id))[-1]["content"]


async def test_an_edit_drops_the_later_turns_from_the_agents_memory_and_keeps_the_files(gateway, provider):
    work = await Work.create(gateway, provider, "code")
    await work.say("Keep-this.")
    turn = await work.run("echo Drop-this > kept")
    await work.ok("POST", "/truncate", {"beforeTurnId": turn["turnId"]})
    await work.say("Go on.")
    assert [word in provider.requests[-1].raw for word in (b"Keep-this", b"Drop-this")] == [True, False]
    assert await exists(work, "kept")


async def exists(work, name):
    return (await work.request("GET", f"/workspace/{name}")).is_success


async def test_the_proxy_sees_failures_and_counts_every_token(gateway, provider):
    work = await Work.create(gateway, provider, "code", user="counted")
    for reply, words, retryable in [
        (HttpError(429, "slow down"), "slow down", True),
        (HttpError(400, "key provider-key-for-tests is odd"), "is odd", False),
        (["Half", Cut()], "ended before", True),
    ]:
        turn = await work.say("Go.", reply)
        assert (turn["stopReason"], words in turn["error"], turn["retryable"]) == ("error", True, retryable)
    assert "provider-key" not in str(await gateway.events(work.id))
    assert (await work.say("Go.", ["Long", Finish("length")]))["finishReason"] == "length"
    turn = await work.say("Loop.", *[Call("act")] * 7)
    assert "steps_per_turn" in turn["error"]
    provider.reset()

    # The shell has the agent's key too. It is counted, gets the session's model, and works only in a turn.
    await work.say("Go.", ["x" * 4000, NoUsage()])
    body = '{"model": "dear", "stream": true, "stream_options": {"include_usage": true}, "messages": []}'
    post = f"curl -s -H \"Authorization: Bearer $API_KEY\" -d '{body}' $API_BASE"
    later = f"until [ -e go ]; do sleep 0.05; done; {post}/chat/completions >draft; mv draft late"
    later = f"({later}) >/dev/null 2>&1 &"
    many = post.replace('"stream": true', '"n": 100') + "/chat/completions"
    command = Call(
        "sh", {"command": f"{post}/chat/completions >/dev/null; {post}/embeddings; {many}; {later}"}
    )
    turn_id = await work.start("Spend.", command, ["side", Usage(1000, 1)], "Spent.")
    await work.decide(await work.pending())
    assert (await work.ended(turn_id))["usage"]["totalTokens"] == 15 + 1001 + 15
    assert all(words in provider.requests[-1].results[0] for words in ("passes on only", "with 'n'"))
    await work.ok("POST", "/files", params={"filename": "go"}, content=b"go")
    await until(lambda: exists(work, "late"))
    assert "only during a turn" in (await work.request("GET", "/workspace/late")).text
    assert [request.model for request in provider.requests] == ["scripted"] * 4
    *_, unreported, spent = sorted(
        (await gateway.get("/v1/usage?owner=counted"))["usage"], key=lambda it: it["at"]
    )
    assert (unreported["estimated"], unreported["completionTokens"] >= 1000) == (True, True)
    assert (spent["estimated"], spent["totalTokens"]) == (False, 1031)


@pytest.mark.parametrize(("agent", "fidelity"), [("code", "exact"), ("forgetful", "recap")])
async def test_an_agent_that_dies_fails_its_turn_and_comes_back(gateway, provider, agent, fidelity):
    work = await Work.create(gateway, provider, agent)
    await work.say("My name is Ann.")
    turn = await work.say("Die.", Call("act", {"do": "exit"}))
    assert (turn["stopReason"], turn["retryable"], turn["usage"]["totalTokens"]) == ("error", True, 15)
    assert (await work.say("Who am I?", "Ann."))["text"] == "Ann."
    assert ("My name is Ann." in provider.requests[-1].prompt) == (fidelity == "recap")
    assert "My name is Ann." in str(provider.requests[-1].messages)


async def test_tokens_count_towards_the_quota_and_a_deaf_agent_is_replaced(start_gateway, provider):
    gateway = start_gateway(configuration(provider, {"code": scripted()}, tokens_per_day=100, rpc_timeout=5))
    work = await Work.create(gateway, provider, "code")
    turn_id = await work.start("Go.", [Call("act", {"do": "ignore"}), Usage(50, 1)], ["So", gate := Gate()])
    await gate.reached()
    await work.ok("POST", "/interrupt", {})
    assert (await work.ended(turn_id))["stopReason"] == "interrupted"
    await until(lambda: provider.requests[-1].abandoned)
    refused(await work.request("POST", "/turns", {"input": "More."}), 429, "quota", "tokens_per_day")


async def test_geminis_own_api_is_passed_on_and_counted(start_gateway, provider):
    seen = []

    async def generate(request):
        seen.append((request.path_qs, request.headers["x-goog-api-key"]))
        candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 700, "candidatesTokenCount": 1, "totalTokenCount": 705}
        chunk = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        return web.Response(text=f"data: {chunk}\r\n\r\n", content_type="text/event-stream")

    async with RawTestServer(generate) as server:
        config = configuration(provider, {"code": scripted(env={"GEMINI": "1"})})
        config["providers"]["main"]["base_url"] = str(server.make_url("/v1beta/openai"))
        work = await Work.create(start_gateway(config), provider, "code")
        assert (await work.say("Hello."))["usage"]["totalTokens"] == 705
    assert seen == [("/v1beta/models/scripted:streamGenerateContent?alt=sse", PROVIDER_KEY)]
