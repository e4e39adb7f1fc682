"""The stream-json transport: one run for each process, with bare records."""

import json

from tests.conformance.harness import ACTUATOR, CAPS, PROGRAM, READ, launch, needs_program
from tests.support.provider import DEFAULT_ANSWER, MODEL, Call, Gate, HttpError

pytestmark = needs_program

RUN = [*PROGRAM, "run", "the task", "--output-format", "stream-json", "--input-format", "stream-json"]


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


async def test_a_setup_failure_prints_only_a_result(tmp_path):
    async with launch(with_tools(tmp_path, {"name": "shell"})) as run:
        assert await run.close() != 0
    [result] = run.frames
    assert (result["type"], "reserved" in result["error"]["message"]) == ("result", True)
