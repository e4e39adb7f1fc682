"""Turns on the real Oda with Turngate's plugin. The tests share one process."""

import msgspec
import pytest
import pytest_asyncio

from tests.drivers.end_to_end.media import files_with, image_files, image_part, png
from tests.drivers.end_to_end.oda import KEY, RecordingSink, complete, oda_driver, open_session, running
from tests.drivers.end_to_end.subject import dispatch
from tests.support import shared_provider
from tests.support.provider import Call, Finish, Gate, HttpError, NoUsage
from tests.support.waiting import until
from turngate.protocol.errors import TurngateError
from turngate.protocol.tools import Answer, Tool

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("shared_oda_cache")]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = Tool("page.weather", "The weather", msgspec.Raw(msgspec.json.encode(CITY)))
CLOCK = Tool("clock", capability="read")
BOTH_APIS = pytest.mark.parametrize("model", ["main/small", "claude/opus"])


model_server, provider = shared_provider.model_server_fixture(key=KEY), shared_provider.provider


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("oda")


@pytest.fixture(scope="module")
def driver(data_dir, model_server):
    return oda_driver(data_dir, model_server)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def runtime(driver):
    async with running(driver) as runtime:
        yield runtime


async def test_the_model_sees_only_the_prompt_and_the_input(runtime, provider):
    await complete(await open_session(runtime, system_prompt="Be {{brief}}."), "hello")
    [request] = provider.requests
    assert (request.system, request.texts("user"), request.tools) == ("Be {{brief}}.", ["hello"], [])
    assert request.body["max_completion_tokens"] == 4321


async def test_a_cut_off_answer_with_no_usage_says_so(runtime, provider):
    provider.reply("half", Finish("length"), NoUsage())
    sink = await complete(await open_session(runtime), "go")
    assert sink.events[-2:] == [
        {"type": "token", "text": "half"},
        {"type": "done", "stop_reason": "length", "usage": None},
    ]


@BOTH_APIS
async def test_a_host_tool_is_asked_for_by_its_declared_name(runtime, provider, model):
    provider.reply(Call(WEATHER.advertised, {"city": "Oslo"}, id="call_a"))
    session = await open_session(runtime, model, tools=[WEATHER])
    sink = RecordingSink(session, "weather?")
    request = await sink.next("tool_request")
    assert (request["call_id"], request["tool_name"], request["args"]) == (
        "call_a",
        "page.weather",
        {"city": "Oslo"},
    )
    session.respond_tool(request["request_id"], Answer("cold", False, {"shown": "to people"}))
    assert await sink.ending() == "completed"
    assert list(dict.fromkeys(sink.tags)) == [
        *("step", "tool_call_started", "tool_call_args_delta", "turn_usage", "tool_call", "tool_request"),
        *("tool_result", "tool_details", "token", "done"),
    ]
    assert sink.all("tool_call_started") == [
        {"type": "tool_call_started", "id": "call_a", "name": WEATHER.advertised}
    ]
    assert sink.all("tool_result") == [
        {"type": "tool_result", "id": "call_a", "content": "cold", "is_error": False}
    ]
    assert [step["index"] for step in sink.all("step")] == [1, 2]
    assert provider.requests[0].tools == [WEATHER.advertised]
    assert provider.requests[1].results == ["cold"]
    assert b"to people" not in provider.requests[1].raw


async def test_reads_run_together_and_errors_reach_the_model(runtime, provider):
    provider.reply(Call("clock"), Call("clock"))
    session = await open_session(runtime, tools=[CLOCK])
    sink = RecordingSink(session, "time?")
    session.respond_tool((await sink.next("tool_request", 2))["request_id"], Answer("", False))
    session.respond_tool((await sink.next("tool_request"))["request_id"], Answer("stopped", True))
    assert await sink.ending() == "completed"
    assert (sink.all("tool_result")[0]["content"], sink.all("tool_result")[0]["is_error"]) == (
        "ERROR: stopped",
        True,
    )
    assert "stopped" in provider.requests[1].results[0]


async def test_tools_and_model_change_between_turns(runtime, provider):
    session = await open_session(runtime, tools=[WEATHER])
    await complete(session, "first")
    await session.set_tools([CLOCK])
    await session.set_model("claude/never-listed")
    await complete(session, "second")
    request = provider.requests[-1]
    assert (request.path, request.model, request.tools) == ("/v1/messages", "never-listed", ["host__clock"])
    assert request.body["max_tokens"] == 8192
    assert request.texts("user")[0] == "first"


@pytest.mark.parametrize("model", ["demo/echo", "nowhere/x"])
async def test_a_model_that_no_provider_serves_is_refused(runtime, model):
    with pytest.raises(TurngateError, match=model) as refusal:
        await open_session(runtime, model)
    assert refusal.value.kind == "unknown_model"


async def test_a_steer_never_overtakes_its_prompt(runtime, provider):
    session = await open_session(runtime)
    sink = RecordingSink(session, [{"type": "text", "text": "look"}, image_part(png("slow"))])
    session.steer("closer")
    assert await sink.ending() == "completed"
    first, second = provider.requests[-1].texts("user")
    assert (first.startswith("look"), second) == (True, "closer")


async def test_an_interrupt_keeps_the_partial_text_and_the_unread_steer(runtime, provider):
    provider.reply("partial", Gate())
    session = await open_session(runtime)
    sink = RecordingSink(session, "go")
    await sink.next("token")
    session.steer("unread")
    session.interrupt()
    assert await sink.ending() == "interrupted"
    assert not {"done", "error"} & set(sink.tags)
    await until(lambda: provider.requests[0].abandoned)
    await complete(session, "again")
    assert len(provider.requests) == 2
    assert provider.requests[1].texts("assistant") == ["partial"]
    assert provider.requests[1].texts("user") == ["go", "unread", "again"]


@pytest.mark.parametrize("ending", ["error", "interrupted"])
async def test_a_steer_that_crosses_a_stop_waits_for_the_next_turn(runtime, provider, ending):
    provider.reply(gate := Gate(), HttpError(400, "refused"))
    session = await open_session(runtime)
    sink = RecordingSink(session, "go")
    await gate.reached()
    (gate.open if ending == "error" else session.interrupt)()
    assert await sink.ending() == ending
    # Oda has stopped, and this is what the driver sends if it has yet to read that.
    steer = {"sessionId": session.resume, "contentBlocks": [{"type": "text", "text": "late"}]}
    await runtime.peer.request("turngate/steer", steer)
    await runtime.peer.request("session/wait", {"sessionId": session.resume})
    await complete(session, "again")
    assert [request.texts("user") for request in provider.requests] == [["go"], ["go", "late", "again"]]


async def test_an_interrupt_at_once_keeps_the_input(runtime, provider):
    provider.respond = lambda request: Gate() if request.prompt == "first" else None
    session = await open_session(runtime)
    sink = RecordingSink(session, "first")
    session.interrupt()
    assert await sink.ending() == "interrupted"
    await complete(session, "second")
    assert provider.requests[-1].texts("user") == ["first", "second"]


@pytest.mark.parametrize("tool", [Tool("clock"), CLOCK], ids=["actuator", "read"])
async def test_an_answer_given_just_before_an_interrupt_is_kept(runtime, provider, tool):
    provider.reply(Call("clock"), Call("clock"))
    session = await open_session(runtime, tools=[tool])
    sink = RecordingSink(session, "time?")
    session.respond_tool((await sink.next("tool_request"))["request_id"], Answer("noon", False))
    session.interrupt()
    assert await sink.ending() == "interrupted"
    await complete(session, "and?")
    answered, cancelled = provider.requests[-1].results
    assert (answered, cancelled.startswith("Error")) == ("noon", True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([{"type": "text"}], "needs a string 'text'"),
        ([image_part(b"not a picture")], "not a PNG, JPEG, GIF or WebP"),
        ([image_part(png("cut")[:40])], "image"),
    ],
)
async def test_a_malformed_block_fails_its_turn_and_not_the_session(runtime, provider, content, cause):
    session = await open_session(runtime)
    sink = RecordingSink(session, content)
    assert await sink.ending() == "error"
    assert cause in sink.error
    assert sink.events == []
    await complete(session, "fine")
    assert provider.requests[-1].texts("user") == ["fine"]


@BOTH_APIS
async def test_images_reach_the_model_without_the_servers_paths(runtime, provider, data_dir, model):
    provider.reply(Call("clock"))
    session = await open_session(runtime, model, tools=[CLOCK])
    sink = RecordingSink(session, [image_part(png(1), "image/jpeg")])
    session.respond_tool((await sink.next("tool_request"))["request_id"], Answer([image_part(png(2))], False))
    assert await sink.ending() == "completed"
    assert [request.raw.count(b"base64") for request in provider.requests] == [1, 2]
    assert sink.all("tool_result")[0]["content"] == "(image)"
    assert str(data_dir).encode() not in provider.requests[-1].raw


async def test_the_turn_stays_open_until_its_subagents_settle(runtime, provider):
    gate = Gate()
    provider.reply(dispatch("find the time"), when="delegate")
    provider.reply("waiting ", when="delegate")
    provider.reply(gate, Call("clock"), when="find the time")
    provider.reply("it is noon", when="find the time")
    provider.reply("all done", when="delegate")
    session = await open_session(runtime, "main/large", tools=[CLOCK], subagents=True)
    assert [spec["function"]["name"] for spec in session.own_tools] == ["dispatch_subagent"]
    sink = RecordingSink(session, "delegate")
    await sink.next("parked")
    gate.open()
    request = await sink.next("tool_request")
    session.respond_tool(request["request_id"], Answer("noon", False))
    assert await sink.ending() == "completed"
    [start], [end] = sink.all("subagent_start"), sink.all("subagent_end")
    assert (start["name"], start["task"], request["run_id"]) == ("general", "find the time", start["run_id"])
    assert end == {"type": "subagent_end", "run_id": start["run_id"], "name": "general"}
    inner = [wrapped["event"] for wrapped in sink.all("subagent")]
    assert {"type": "token", "text": "it is noon"} in inner
    assert [event["type"] for event in inner].count("turn_usage") == 2
    assert sink.text == "waiting all done"
    assert "it is noon" in provider.requests[-1].prompt
    child = next(request for request in provider.requests if request.texts("user")[0] == "find the time")
    assert (child.model, child.tools, child.body["max_completion_tokens"]) == ("large", ["host__clock"], 4321)


async def test_an_interrupt_stops_subagents(runtime, provider):
    gate = Gate()
    provider.reply(dispatch("dig a", "dig b"), when="delegate")
    provider.respond = lambda request: gate if request.texts("user")[0].startswith("dig") else None
    session = await open_session(runtime, subagents=True)
    sink = RecordingSink(session, "delegate")
    await gate.reached(2)
    await sink.next("parked")
    session.interrupt()
    assert await sink.ending() == "interrupted"
    await until(lambda: sum(request.abandoned for request in provider.requests) == 2)
    assert len(provider.requests) == 4
    provider.reply(dispatch("quick"), when="once more")
    again = await complete(session, "once more")
    assert "error" not in again.all("subagent_end")[0]


async def test_sessions_run_at_once_and_apart(runtime, provider):
    gate = Gate()
    provider.respond = lambda request: [gate, request.prompt]
    turns = [RecordingSink(await open_session(runtime), f"user {number}") for number in range(10)]
    await gate.reached(10)
    gate.open()
    assert [(await turn.ending(), turn.text) for turn in turns] == [
        ("completed", f"user {n}") for n in range(10)
    ]


async def test_closing_stops_the_turn_unheard_and_the_session_resumes(runtime, provider):
    provider.reply("partial", Gate())
    session = await open_session(runtime, system_prompt="Be kind.", tools=[CLOCK])
    sink = RecordingSink(session, "remember")
    await sink.next("token")
    await session.close()
    assert not sink.over
    again = await open_session(runtime, system_prompt="Be kind.", tools=[CLOCK], resume=session.resume)
    assert (again.resumed, again.resume) == (True, session.resume)
    await complete(again, "recall")
    request = provider.requests[-1]
    assert (request.system, request.tools, request.texts("user")) == (
        "Be kind.",
        ["host__clock"],
        ["remember", "recall"],
    )


@pytest.mark.parametrize("token", ["oda_" + "0" * 32, "..", "*"])
async def test_an_unknown_token_opens_an_empty_session_and_erases_nothing(
    driver, runtime, provider, data_dir, token
):
    await complete(await open_session(runtime), f"bystander {token}")
    await driver.erase(token)
    session = await open_session(runtime, resume=token)
    assert (session.resumed, session.resume == token) == (False, False)
    assert files_with(data_dir, f"bystander {token}")


async def test_erase_takes_subagents_and_images_but_not_anothers_copy(driver, runtime, provider, data_dir):
    before = image_files(data_dir)
    shared = image_part(png("shared"))
    other = await open_session(runtime)
    await complete(other, [shared])
    provider.reply(Call("clock"), dispatch("secret-task"))
    session = await open_session(runtime, tools=[CLOCK], subagents=True)
    sink = RecordingSink(
        session, [{"type": "text", "text": "secret-prompt"}, shared, image_part(png("big", 900))]
    )
    session.respond_tool(
        (await sink.next("tool_request"))["request_id"], Answer([image_part(png("own"))], False)
    )
    assert await sink.ending() == "completed"
    assert len(files_with(data_dir, "secret-task")) == 2

    await session.close()
    await driver.erase(session.resume)
    assert files_with(data_dir, "secret-task") + files_with(data_dir, "secret-prompt") == []
    await complete(other, "still there?")
    assert b"base64" in provider.requests[-1].raw

    await other.close()
    await driver.erase(other.resume)
    assert image_files(data_dir) <= before


async def test_oda_unpacks_none_of_its_own_packages(runtime, data_dir):
    await complete(await open_session(runtime), "hello")
    assert list(data_dir.glob("runtimes/oda/home/.cache/pkg/*/@deepseek-ai")) == []


async def test_the_key_is_in_no_file(runtime, provider, data_dir):
    await complete(await open_session(runtime), "hello")
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert files_with(data_dir, KEY) == []
