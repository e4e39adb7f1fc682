"""The stream-json transport: one run for each process, with bare records."""

import json

import pytest

from tests.conformance.harness import ACTUATOR, CAPS, PROGRAM, READ, image, launch, needs_program, text
from tests.support.provider import DEFAULT_ANSWER, MODEL, Call, Gate, HttpError

pytestmark = needs_program

TASK = [*PROGRAM, "run", "the task"]
RUN = [*TASK, "--output-format", "stream-json", "--input-format", "stream-json"]


def with_tools(folder, *tools):
    path = folder / "tools.json"
    path.write_text(json.dumps(tools))
    return [*RUN, "--host-tools", path]


async def record(run, kind):
    return await run.wait_for(lambda frame: frame["type"] == kind)


async def send(run, kind, **fields):
    await run.write(json.dumps({"type": kind, **fields}).encode() + b"\n")


async def test_a_run_opens_with_init_ends_with_result_and_outlives_its_stdin():
    gate = Gate()
    async with launch(RUN, lambda request: [gate, DEFAULT_ANSWER]) as run:
        run.process.stdin.close()
        await gate.reached()
        gate.open()
        assert await run.close() == 0
    init, *events, result = run.frames
    assert (init["type"], init["protocol_version"], init["input_content_parts"]) == ("init", 1, CAPS)
    assert init.keys() >= {"session_id", "model", "cwd", "tools", "input_kinds"}
    assert "".join(event["text"] for event in events if event["type"] == "token") == DEFAULT_ANSWER
    assert (result["type"], result["is_error"], result["result"]) == ("result", False, DEFAULT_ANSWER)
    assert result.keys() >= {
        "protocol_version",
        "stop_reason",
        "session_id",
        "model",
        "num_turns",
        "duration_ms",
    }
    assert (run.provider.requests[0].model, run.provider.requests[0].prompt) == (MODEL, "the task")


async def test_a_run_takes_tool_results_decisions_and_messages_and_sums_its_usage(tmp_path):
    command = with_tools(tmp_path, ACTUATOR)
    async with launch(command, lambda request: None if request.results else Call("move", {"x": 1})) as run:
        prompt = await record(run, "permission_request")
        await send(run, "permission", request_id=prompt["request_id"], decision="allow_once")
        request = await record(run, "tool_request")
        assert (request["tool_name"], request["args"]) == ("move", {"x": 1})
        await send(run, "user", text="go left")
        await send(run, "tool_result", request_id=request["request_id"], content="stuck", is_error=True)
        usage = (await record(run, "result"))["usage"]
        assert await run.process.wait() == 0
        assert (await record(run, "permission_decision"))["request_id"] == prompt["request_id"]
    assert "host__move" in run.frames[0]["tools"]
    assert (run.provider.requests[-1].results, run.provider.requests[-1].prompt) == (
        ["ERROR: stuck"],
        "go left",
    )
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (20, 10)


async def test_bad_input_is_echoed_up_to_the_cap_and_abort_cancels_open_requests(tmp_path):
    async with launch(with_tools(tmp_path, READ), lambda request: Call("look")) as run:
        request = await record(run, "tool_request")
        await run.write(b"x" * 5000 + b"\n")
        echo = await record(run, "input_error")
        assert (echo["line"], echo["line_truncated"]) == ("x" * CAPS["max_echo_bytes"], True)
        await send(run, "abort")
        await record(run, "result")
        cancelled = await record(run, "tool_request_cancelled")
    assert (cancelled["request_id"], cancelled["reason"]) == (request["request_id"], "aborted")
    assert run.frames[-1]["type"] == "result"


async def test_a_provider_failure_is_the_result_and_the_exit_code_is_1():
    async with launch(RUN, lambda request: HttpError(400, "that model has retired")) as run:
        assert await run.close() == 1
    assert run.frames[-1]["is_error"] is True
    assert "that model has retired" in run.frames[-1]["error"]["message"]
    assert (run.frames[-1]["stop_reason"], run.frames[-1]["error"]["code"]) == ("error", "upstream_error")


async def test_a_setup_failure_prints_only_a_result(tmp_path):
    async with launch(with_tools(tmp_path, {"name": "shell"})) as run:
        assert await run.close() != 0
    [result] = run.frames
    assert (result["type"], "reserved" in result["error"]["message"]) == ("result", True)
    assert result["error"]["code"] == "setup_error"


async def test_a_model_that_nobody_serves_is_a_setup_error():
    async with launch([*RUN, "--model", "nobody"]) as run:
        assert await run.close() == 1
    assert [frame["error"]["code"] for frame in run.frames] == ["setup_error"]


async def test_a_task_that_does_not_fit_the_model_is_a_context_overflow():
    refusal = HttpError(400, "This model's maximum context length is 8 tokens")
    async with launch(RUN, lambda request: refusal) as run:
        assert await run.close() == 1
    assert run.frames[-1]["error"]["code"] == "context_overflow"


async def test_closing_stdin_withdraws_an_open_call_and_the_run_finishes(tmp_path):
    async with launch(
        with_tools(tmp_path, READ), lambda request: None if request.results else Call("look")
    ) as run:
        request = await record(run, "tool_request")
        assert await run.close() == 0
    [cancelled] = [frame for frame in run.frames if frame["type"] == "tool_request_cancelled"]
    assert (cancelled["request_id"], cancelled["reason"]) == (request["request_id"], "client_gone")
    assert "gone" in run.provider.requests[-1].results[0]
    assert run.frames[-1]["result"] == DEFAULT_ANSWER


async def test_every_refused_line_gets_an_input_error_and_the_call_stays_open(tmp_path):
    async with launch(
        with_tools(tmp_path, READ), lambda request: None if request.results else Call("look")
    ) as run:
        answer = {"type": "tool_result", "request_id": (await record(run, "tool_request"))["request_id"]}
        records = [
            [],
            {"jsonrpc": "2.0", "id": 1, "method": "turn/interrupt"},
            {"type": "user"},
            {"type": "user", "text": "a", "content": [text("b")]},
            {"type": "permission", "request_id": "perm-9", "decision": "allow_once"},
            {**answer, "request_id": "host-9", "content": "never asked for"},
            {**answer, "content": [image()] * (CAPS["max_images"] + 1)},
            answer,
        ]
        lines = [
            b"\xff{",
            b"[" * 100_000,
            b"x" * CAPS["max_line_bytes"],
            *(json.dumps(r).encode() for r in records),
        ]
        await run.write(b"".join(line + b"\n" for line in lines))
        await send(run, "user", content=[text("and this"), image()])
        await run.write(json.dumps({**answer, "content": "seen"}).encode() + b"\n")
        assert (await record(run, "result"))["is_error"] is False
    errors = [frame for frame in run.frames if frame["type"] == "input_error"]
    assert [error["line_truncated"] for error in errors] == [
        len(line) > CAPS["max_echo_bytes"] for line in lines
    ]
    assert run.provider.requests[-1].results == ["seen"]
    assert run.provider.requests[-1].messages[-1]["content"] == [text("and this"), image()]


@pytest.mark.parametrize("flags", [[], ["--input-format", "text"]])
async def test_a_run_that_reads_no_input_says_so_and_names_its_project(tmp_path, flags):
    command, gate = [*TASK, "--output-format", "stream-json", "--project", tmp_path, *flags], Gate()
    async with launch(command, lambda request: [gate, DEFAULT_ANSWER]) as run:
        await send(run, "abort")
        gate.open()
        assert await run.close() == 0
    init = run.frames[0]
    assert (init["input_kinds"], init["input_content_parts"], init["cwd"]) == (
        [],
        None,
        str(tmp_path.resolve()),
    )
    assert "tool_specs" not in init


async def test_json_output_is_the_result_alone():
    async with launch([*TASK, "--output-format", "json"]) as run:
        assert await run.close() == 0
    [result] = run.frames
    assert (result["type"], result["result"], result["num_turns"]) == ("result", DEFAULT_ANSWER, 1)


async def test_max_turns_fails_a_model_that_still_calls_tools_with_53():
    command = [*TASK, "--output-format", "json", "--max-turns", "2"]
    async with launch(command, lambda request: ["so far", Call("list_subagents")]) as run:
        assert await run.close() == 53
    [result] = run.frames
    assert (result["is_error"], result["stop_reason"], result["result"]) == (True, "error", "so far")
    assert "reached the 2-turn limit" in result["error"]["message"]
    assert len(run.provider.requests) == 2


async def test_max_turns_does_not_count_a_subagents_rounds(tmp_path):
    def respond(request):
        rounds = sum(message["role"] == "assistant" for message in request.messages)
        if request.texts("user")[0] == "CHILD":
            return Call("look") if rounds < 4 else "child done"
        return (
            None
            if rounds
            else Call("dispatch_subagent", {"subagents": [{"agent": "general", "task": "CHILD"}]})
        )

    async with launch([*with_tools(tmp_path, READ), "--max-turns", "3"], respond) as run:
        assert await run.close() == 0
    assert "child done" in run.provider.requests[-1].prompt
