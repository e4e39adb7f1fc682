"""Jan's ways, played by the stand-in, as a front end sees them. It echoes the input that it was given."""

from pathlib import Path

import pytest

from tests.drivers.end_to_end.standin import launches, received, standin, standin_config
from tests.drivers.end_to_end.subject import Subject
from tests.support.gateway import KEY, Gateway
from tests.support.waiting import until
from turngate.sessions.runtime.prompt import RECAP_BYTES

MIB = 2**20
LOOK, MOVE = {"name": "look", "capability": "read"}, {"name": "arm.move"}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "standin.log"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, log):
    cold = {"min_processes": 0}
    runtimes = {
        "jan": standin("--repeat-call-ids", max_processes=1),
        "shell": standin("--log", log, builtins=True, sandbox=False, trusted_users=True, **cold),
        "private": standin(builtins=True, sandbox=False, **cold),
    }
    with Gateway(
        tmp_path_factory.mktemp("gateway"), standin_config(runtimes) | {"log_level": "debug"}
    ) as gateway:
        yield gateway


@pytest.fixture
async def jan(gateway):
    jan = Subject(gateway, "jan")
    yield jan
    await jan.clear()


async def test_after_a_lost_process_the_next_input_alone_carries_a_recap(jan):
    session = await jan.create(systemPrompt="Be kind.")
    await jan.say(session, "My name is Ann.\n!say Hello Ann.")
    lost = await jan.gateway.turn(session, "!say So far\n!exit")
    assert (lost["stopReason"], lost["retryable"], lost["text"]) == ("error", True, "So far")
    given = (await jan.say(session, "Who am I?"))["text"]
    assert await jan.restorations(session) == ["recap"]
    assert given.startswith("echo: <recap>")
    assert given.endswith("</recap>\nWho am I?")
    for line in "user: My name is Ann.", "assistant: Hello Ann.", "assistant: So far (the turn was cut short":
        assert line in given
    assert (await jan.say(session, "And now?"))["text"] == "echo: And now?"


async def test_a_recap_is_bounded_and_keeps_the_newest(jan):
    session = await jan.create()
    for number in range(12):
        await jan.say(session, f"note-{number}. {'x' * 50_000}\n!say ok")
    await jan.kill()
    given = (await jan.say(session, "go"))["text"]
    assert len(given) < RECAP_BYTES + 1000
    assert ("note-0." in given, "note-11." in given, "left out" in given) == (False, True, True)


@pytest.mark.parametrize(("ending", "stop_reason"), [("!fail", "error"), ("!hang", "interrupted")])
async def test_the_calls_of_a_turn_that_jan_forgets_are_recapped(jan, ending, stop_reason):
    async with jan.chat(tools=[MOVE]) as socket:
        session = socket.session["id"]
        await jan.say(session, "remembered-by-jan")
        await socket.call("turn/start", input=f'!call arm.move {{"to": 7}}\n{ending}')
        request = (await socket.next("item/tool_request"))["event"]
        await socket.call("tool/respond", requestId=request["request_id"], content="moved-to-seven")
        await socket.next("item/tool_result")
        if stop_reason == "interrupted":
            await socket.call("turn/interrupt")
        assert (await socket.next("turn/completed"))["stopReason"] == stop_reason
    given = (await jan.say(session, "Where is it?"))["text"]
    assert ("moved-to-seven" in given, "remembered-by-jan" in given) == (True, False)
    assert await jan.restorations(session) == []
    assert (await jan.say(session, "Thanks."))["text"] == "echo: Thanks."


async def test_requests_get_their_calls_ids_although_jan_gives_none(jan):
    async with jan.chat(tools=[LOOK, MOVE]) as socket:
        await socket.call("turn/start", input='!call look {"n": 0} + arm.move + look {"n": 2}\n!call look')
        asked = []
        for _ in range(4):
            request = (await socket.next("item/tool_request"))["event"]
            asked.append((request["call_id"], request["tool_name"], request["args"]))
            await socket.call("tool/respond", requestId=request["request_id"], content=f"result {len(asked)}")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert asked == [
        *(("call_1", "arm.move", {}), ("call_0", "look", {"n": 0})),
        *(("call_2", "look", {"n": 2}), ("call_0", "look", {})),
    ]
    assert "host-" not in str(socket.events)
    messages = await jan.gateway.messages(socket.session["id"])
    results = [(each["tool_call_id"], each["content"]) for each in messages if each["role"] == "tool"]
    assert dict(results[:3]) == {"call_1": "result 1", "call_0": "result 2", "call_2": "result 3"}
    assert results[3:] == [("call_0", "result 4")]


@pytest.mark.parametrize(("decision", "heard"), [("allow_once", "ran ls -l"), ("deny", "denied by user")])
async def test_a_subagents_own_prompt_is_nested_pending_and_answerable(gateway, jan, decision, heard):
    async with Subject(gateway, "shell").chat() as socket:
        session = socket.session["id"]
        await socket.call("turn/start", input="!child scout !shell ls -l")
        [pending] = await gateway.pending(session)
        path = f"/v1/sessions/{session}/permission-requests/{pending['requestId']}"
        await gateway.ok("POST", path, {"decision": decision})
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert (pending["kind"], pending["toolName"]) == ("permission", "shell")
    assert (pending["args"], pending["runId"][:9]) == ({"command": "ls -l"}, "sub-scout")
    nested = [wrapped["event"]["event"] for wrapped in socket.all("item/subagent")]
    [prompt] = [event for event in nested if event["type"] == "permission_request"]
    assert (prompt["request_id"], prompt["call_id"]) == (pending["requestId"], pending["callId"])
    assert "perm-" not in str(socket.events)
    assert heard in socket.text


async def test_allow_always_lasts_for_the_session_although_jan_forgets_it(gateway, jan):
    async with Subject(gateway, "shell").chat() as socket:
        await socket.call("turn/start", input="!shell ls")
        prompt = (await socket.next("item/permission_request"))["event"]
        await socket.call("permission/respond", requestId=prompt["request_id"], decision="allow_always")
        await socket.next("turn/completed")
        assert (await jan.say(socket.session["id"], "!shell pwd"))["text"] == "heard: ran pwd"


async def test_a_steer_that_jan_drops_is_read_within_the_same_turn(jan):
    async with jan.chat() as socket:
        await socket.call("turn/start", input="!say first\n!drop-steer")
        await socket.next("item/token")
        await socket.call("turn/steer", input="!say  second")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert socket.text == "first second"
    assert len(socket.all("turn/started")) == len(socket.all("item/done")) == 1


async def test_a_newer_jans_events_pass_but_never_its_system_prompt(jan):
    async with jan.chat(systemPrompt="private-prompt") as socket:
        await socket.call("turn/start", input="!unknown")
        assert (await socket.next("item/hologram"))["event"] == {"type": "hologram", "shape": "cube"}
        assert (await socket.next("item/token"))["event"]["novelty"] == 1
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert "private-prompt" not in str(socket.events)


async def test_with_builtins_each_owner_has_a_process_a_home_and_a_workspace(gateway, jan, log):
    for user in "ann", "../bob", "ann":
        token = await gateway.token(user)
        session = await gateway.create(agent="shell", token=token)
        assert "shell" in session["advertised"]
        await gateway.turn(session["id"], f"from {user}", token=token)
    by_pid = {launch["pid"]: launch for launch in launches(log)}
    inputs = received(log, "turn/start")
    ann, bob = (
        [by_pid[pid] for pid, params in inputs if params["input"] == f"from {user}"]
        for user in ("ann", "../bob")
    )
    for key in "pid", "home", "cwd":
        assert {launch[key] for launch in ann}.isdisjoint(launch[key] for launch in bob)
    assert ann[0]["home"] == ann[1]["home"]
    assert Path(bob[0]["home"]).is_relative_to(gateway.data_dir / "runtimes" / "shell" / "owners")
    assert KEY not in str(by_pid)


async def test_with_builtins_users_are_refused_unless_trusted(gateway, jan):
    token = await gateway.token("ann")
    response = await gateway.request("POST", "/v1/sessions", {"agent": "private"}, token=token)
    assert (response.status_code, response.json()["kind"]) == (403, "forbidden")
    assert "shell" in (await gateway.create(agent="private"))["advertised"]


async def test_a_5_mib_line_arrives_whole_and_noise_is_skipped(jan):
    async with jan.chat() as socket:
        await socket.call("turn/start", input="!noise\n!big\n!noise\n!surrogate")
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert socket.text == "x" * 5 * MIB + "cut \ufffd emoji"
    assert await jan.gateway.events(socket.session["id"]) == socket.events


async def test_a_line_past_the_cap_fails_that_turn_alone(jan):
    session, pids = await jan.create(), await jan.pids()
    turn = await jan.gateway.turn(session, "!say before\n!huge")
    assert (turn["stopReason"], turn["text"], "cap" in turn["error"]) == ("error", "before", True)
    assert (await jan.say(session, "!say after"))["text"] == "after"
    assert await jan.pids() == pids


async def test_a_flood_on_stderr_blocks_nothing_and_its_end_is_logged_at_a_crash(jan):
    session, logged = await jan.create(), len(jan.gateway.log)
    assert (await jan.say(session, "!stderr\n!say done"))["text"] == "done"
    turn = await jan.gateway.turn(session, "!exit")
    assert "exited with status 3" in turn["error"]
    assert "told to exit" not in turn["error"]
    await until(lambda: "the stand-in was told to exit" in jan.gateway.log[logged:])
    assert len(jan.gateway.log) - logged < MIB // 8
