"""Single runs in text, in JSON and in stream-json."""

import json
import os
import pty

import jsonschema
import pytest

from tests.runtime.bench import LOOK, execute, write_config
from tests.support import forked
from tests.support.gateway import COMMAND
from tests.support.provider import DEFAULT_ANSWER, Bulk, Call, HttpError, Provider
from tests.support.waiting import PATIENCE
from turngate.protocol.errors import StartupError
from turngate.runtime.transports.jan.run_command import RunOptions, run_task
from turngate.runtime.transports.jan.schemas import stream_schema

RECORDS = {"output_format": "stream-json", "input_format": "stream-json"}


@pytest.fixture
def provider():
    """A server of the test's own, with no runtime beside it."""
    with Provider() as provider:
        yield provider
        assert provider.violations == []


def task_arguments(task="the task", **options):
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    words = (flag if value is True else f"{flag}={value}" for flag, value in flags.items())
    return ["run", task, *words]


def run(home, **options):
    return forked.run(*task_arguments(**options), cwd=home, env={"HOME": str(home)}, timeout=PATIENCE)


def tools_file(folder, *tools):
    path = folder / "tools.json"
    path.write_text(json.dumps(tools), encoding="utf-8-sig")
    return path


def test_a_text_run_prints_the_answer_and_leaves_the_terminal_as_it_was(tmp_path):
    screen, terminal = pty.openpty()
    try:
        assert (
            execute([*COMMAND, *task_arguments(b"caf\xc3\xa9 \xff")], tmp_path, stdout=terminal).returncode
            == 0
        )
        assert os.read(screen, 100).decode() == "café \ufffd\r\n"
        assert os.get_blocking(terminal)
    finally:
        os.close(screen)
        os.close(terminal)


def test_a_failed_text_run_says_why_on_stderr(tmp_path, provider):
    provider.reply(HttpError(401, "bad key"))
    done = run(tmp_path, config=write_config(tmp_path, provider))
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "error: provider 'openai': HTTP 401: bad key\n"


def test_a_run_stops_when_nobody_reads_it(tmp_path, provider):
    provider.reply(Bulk(500_000))
    reader, writer = os.pipe()
    os.close(reader)
    done = execute(
        [*COMMAND, *task_arguments(config=write_config(tmp_path, provider))], tmp_path, stdout=writer
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"error: the run was aborted\n")


def test_a_run_that_never_ends_stops_at_the_step_limit(tmp_path, provider):
    provider.respond = lambda request: Call("list_subagents")
    config = write_config(tmp_path, provider, limits={"steps_per_turn": 3})
    done = run(tmp_path, config=config, output_format="stream-json")
    result = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, result["error"]["code"], result["num_turns"]) == (53, "max_turns", 3)
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("options", "prompted"),
    [({}, ["move"]), ({"safe": True}, ["move", "other"]), ({"safe": True, "host_gate": True}, [])],
)
def test_with_stdin_closed_prompts_are_denied_and_calls_fail(tmp_path, provider, options, prompted):
    jobs = {"subagents": [{"task": "CHILD"}]}
    provider.reply(Call("move"), Call("other"), Call("look"), Call("dispatch_subagent", jobs))
    tools = tools_file(tmp_path, {"name": "move", "capability": "actuator"}, {"name": "other"}, LOOK)
    config = write_config(tmp_path, provider)
    done = run(tmp_path, config=config, host_tools=tools, **RECORDS, **options)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    asked = [record["tool_name"] for record in records if record["type"] == "permission_request"]
    assert asked == [f"host__{name}" for name in prompted]
    failures = [
        record["content"] for record in records if record["type"] == "tool_result" and record["is_error"]
    ]
    assert (len(failures), sum("denied" in failure for failure in failures)) == (3, len(prompted))
    assert (done.returncode, records[-1]["result"]) == (0, DEFAULT_ANSWER)
    assert records[-1]["usage"]["total_tokens"] == 15 * len(provider.requests)
    schema = stream_schema()
    for record in records:
        jsonschema.Draft202012Validator({**schema["output"], "$defs": schema["$defs"]}).validate(record)


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        (" ", {}, "empty"),
        ("go", {"input_format": "stream-json", "output_format": "json"}, "--output-format stream-json"),
        ("go", {"input_format": "stream-json"}, "--output-format stream-json"),
        ("go", {"host_tools": "tools.json"}, "--input-format"),
    ],
)
def test_flags_that_cannot_work_together_exit_with_2(capsys, task, options, named):
    assert run_task(RunOptions(task, **options)) == 2
    assert named in capsys.readouterr().err


def test_an_unknown_model_stops_a_text_run_before_it_begins(tmp_path, provider):
    with pytest.raises(StartupError, match="nobody"):
        run_task(RunOptions("go", config=write_config(tmp_path, provider), model="nobody"))


def test_a_bad_tools_file_is_named_in_the_only_record(tmp_path):
    done = run(tmp_path, host_tools=tools_file(tmp_path, {"name": "shell"}), **RECORDS)
    result = json.loads(done.stdout)
    assert (done.returncode, result["session_id"]) == (1, None)
    assert "tools.json: host tool name 'shell' is reserved" in result["error"]["message"]


def test_a_slip_in_a_tools_file_is_placed_by_line(tmp_path):
    file = tmp_path / "tools.json"
    file.write_text('[\n  {"name": "a"}\n  {"name": "b"}\n]')
    done = run(tmp_path, host_tools=file, **RECORDS)
    assert json.loads(done.stdout)["error"]["message"].endswith("at line 3, column 3")


@pytest.mark.parametrize("option", [{"output_format": "yaml"}, {"max_turns": -1}, {"resume": True}])
def test_an_option_that_is_not_offered_is_named_and_exits_with_2(tmp_path, option):
    done = run(tmp_path, **option)
    assert (done.returncode, done.stdout) == (2, "")
    assert task_arguments(**option)[-1].partition("=")[0] in done.stderr


@pytest.mark.parametrize(("max_turns", "rounds"), [(0, 6), (6, 6)])
def test_max_turns_replaces_the_configured_limit(tmp_path, provider, max_turns, rounds):
    provider.respond = lambda request: Call("list_subagents") if len(provider.requests) < rounds else None
    config = write_config(tmp_path, provider, limits={"steps_per_turn": 3})
    done = run(tmp_path, config=config, output_format="json", max_turns=max_turns)
    assert (done.returncode, json.loads(done.stdout)["num_turns"]) == (0, rounds)


def test_a_project_that_is_not_a_folder_is_a_setup_error(tmp_path):
    done = run(tmp_path, project="nowhere", output_format="json")
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error) == (
        1,
        {"code": "setup_error", "message": "--project nowhere is not a directory"},
    )
