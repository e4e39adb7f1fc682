"""What only Oda does, through a gateway that runs the other runtimes beside it."""

import asyncio
import json

import pytest

from tests.drivers.end_to_end import table
from tests.drivers.end_to_end.media import files_with, image_part, png
from tests.drivers.end_to_end.oda import oda_program
from tests.drivers.end_to_end.subject import CLICK, PROVIDER_KEY, Subject, click, dispatch, recap_of, said
from tests.support.gateway import Gateway, provider_config
from tests.support.provider import Cut, Finish, Gate, HttpError


@pytest.fixture
async def oda(gateway, provider):
    oda = Subject(gateway, "oda")
    yield oda
    await oda.clear()


async def test_users_reach_every_runtime_at_once_through_presets(gateway, provider, oda):
    gate, token = Gate(), await gateway.token("ann")
    provider.respond = lambda request: [gate, f"for {request.texts('user')[0]}"]
    names = list(table.COLUMNS)
    sessions = [await gateway.create(agent=name, token=token) for name in names]
    turns = asyncio.gather(*(gateway.turn(each["id"], each["runtime"], token=token) for each in sessions))
    await gate.reached(len(names))
    gate.open()
    assert [turn["text"] for turn in await turns] == [f"for {name}" for name in names]

    others = [Subject(gateway, name) for name in names if name != "oda"]
    before = [await other.pids() for other in others]
    await oda.kill()
    assert [await other.pids() for other in others] == before
    assert len(set().union(*before)) == len(names) - 1


async def test_the_effort_and_the_token_cap_reach_both_apis(gateway, provider, oda):
    thinker = Subject(gateway, "thinker")
    await oda.say(await oda.create(model="capped/tiny"), "hello")
    for model in "capped/tiny", "claude/opus":
        await thinker.say(await thinker.create(model=model), "hello")
    plain, openai, anthropic = (request.body for request in provider.requests)
    assert (plain.get("reasoning_effort"), plain["max_completion_tokens"]) == (None, 4321)
    assert (openai["reasoning_effort"], openai["max_completion_tokens"]) == ("low", 4321)
    assert anthropic["thinking"]["type"] == "enabled"
    assert anthropic["thinking"]["budget_tokens"] < anthropic["max_tokens"]


async def test_tools_and_images_work_on_the_responses_api(oda, provider):
    provider.reply(click())
    provider.reply("bought")
    async with oda.chat(model="newest/sol", tools=[CLICK]) as socket:
        await socket.call("turn/start", input=[image_part(png(1))])
        request = (await socket.next("item/tool_request"))["event"]
        await socket.call("tool/respond", requestId=request["request_id"], content="clicked")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    last = provider.requests[-1]
    assert (socket.text, last.path, last.results) == ("bought", "/v1/responses", ["clicked"])
    assert (last.body["store"], b"input_image" in last.raw) == (False, True)


@pytest.mark.parametrize("model", ["main/small", "claude/opus", "newest/sol"])
async def test_no_call_of_a_cut_or_filtered_answer_runs(oda, provider, model):
    async with oda.chat(model=model, tools=[CLICK]) as socket:
        for reason, told in ("length", ("completed", "length")), ("content_filter", ("error", None)):
            provider.reply("I will", click(), Finish(reason))
            await socket.call("turn/start", input="go")
            ending = await socket.next("turn/completed")
            assert (ending["stopReason"], ending["finishReason"]) == told
            assert "item/tool_request" not in [frame["method"] for frame in socket.events]


async def test_a_cut_stream_is_rewound_and_only_the_retry_is_kept(oda, provider):
    gate = Gate()
    provider.reply("kept ", click())
    provider.reply("void", gate, Cut())
    provider.reply("whole")
    async with oda.chat(tools=[CLICK]) as socket:
        await socket.call("turn/start", input="go")
        request = (await socket.next("item/tool_request"))["event"]
        await socket.call("tool/respond", requestId=request["request_id"], content="clicked")
        await socket.next("item/token")
        gate.open()
        rewound = await socket.next("turn/rewound")
        await socket.next("item/retry")
        ending = await socket.next("turn/completed")
    tokens = [(token["event"]["text"], token["seq"]) for token in socket.all("item/token")]
    assert [text for text, seq in tokens if rewound["afterSeq"] < seq < rewound["seq"]] == ["void"]
    assert ending["stopReason"] == "completed"
    assert said(await oda.gateway.messages(socket.session["id"])) == [
        *(("user", "go"), ("assistant", "kept ")),
        *(("tool", "clicked"), ("assistant", "whole")),
    ]


async def test_a_failed_subagent_is_reported_and_the_turn_goes_on(oda, provider):
    provider.reply(dispatch("DOOMED"), when="delegate")
    provider.reply(HttpError(400, f"not for {PROVIDER_KEY}"), when="DOOMED")
    async with oda.chat(subagents=True) as socket:
        await socket.call("turn/start", input="delegate")
        assert "not for" in (await socket.next("item/subagent_end"))["event"]["error"]
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert PROVIDER_KEY not in str(socket.events)


@pytest.mark.parametrize("picture", [png("signature")[:8] + b"not a picture", png("cut")[:40]])
async def test_a_broken_image_fails_its_turn_and_not_the_session(oda, provider, picture):
    session = await oda.create()
    turn = await oda.gateway.turn(session, [image_part(picture)])
    assert (turn["stopReason"], turn["retryable"], "image" in turn["error"]) == ("error", False, True)
    await oda.say(session, "fine")
    assert provider.requests[-1].texts("user") == ["fine"]


async def test_a_session_whose_files_are_gone_gets_a_recap(oda, provider):
    session = await oda.create()
    await oda.say(session, "kept-in-the-log")
    await oda.kill()
    for path in files_with(oda.gateway.data_dir / "runtimes", "kept-in-the-log"):
        path.unlink()
    await oda.say(session, "recall")
    assert await oda.restorations(session) == ["recap"]
    assert "user: kept-in-the-log" in recap_of(provider.requests[-1])


@pytest.mark.parametrize(("name", "model"), [("oda", "demo/echo"), ("stock", "main/unlisted")])
async def test_a_model_that_it_cannot_serve_is_refused_at_once(gateway, oda, name, model):
    response = await gateway.request("POST", "/v1/sessions", {"runtime": name, "model": model})
    assert (response.status_code, response.json()["kind"]) == (422, "unknown_model")
    assert model in response.json()["detail"]
    assert (await gateway.get("/v1/sessions"))["sessions"] == []


async def test_a_gateway_whose_oda_offers_a_file_tool_does_not_start(tmp_path, provider, oda_cache):
    patch = tmp_path / "more.yml"
    patch.write_text(json.dumps([{"insert": [{"id": "files", "name": "@deepseek-ai/dsh-tool-fs"}]}]))
    unsafe = {"kind": "oda", "command": [oda_program(), "--patch", str(patch)]}
    gateway = Gateway(tmp_path, provider_config(provider) | {"runtimes": {"unsafe": unsafe}}, env=oda_cache)
    with pytest.raises(AssertionError, match=r"runtime 'unsafe'.*offers the model tools of its own"):
        gateway.start()
    assert gateway.process.returncode > 0
    assert provider.requests == []
