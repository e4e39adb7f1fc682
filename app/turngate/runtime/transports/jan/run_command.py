"""`turngate run`: checks the options, sets up one run, and turns its result into an exit code."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.jsonio import encode_line, parse
from turngate.protocol.tools import Tool, check_tools
from turngate.runtime.agent.session import AgentSession
from turngate.runtime.commands import run_until_done, runtime_on_stdio
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.config_files import load_config
from turngate.runtime.transports.jan.run import STEP_LIMIT_CODE, SingleRun, setup_failure
from turngate.settings.sources.files import read_text

FAILED, BAD_ARGUMENTS, OUT_OF_STEPS = 1, 2, 53


class RunOptions(NamedTuple):
    """The command's arguments, under the names of its flags."""

    task: str
    config: Path | None = None
    project: Path = Path()
    model: str | None = None
    max_turns: int | None = None
    output_format: str = "text"
    input_format: str = "text"
    host_tools: Path | None = None
    host_gate: bool = False
    safe: bool = False


def run_task(options: RunOptions) -> int:
    """In the JSON formats a failure to set up is a lone `result`. In text it raises `StartupError`."""
    if problem := _argument_problem(options):
        print(f"error: {problem}", file=sys.stderr)
        return BAD_ARGUMENTS
    try:
        config = load_config(options.config)
        session = _session(options, config)
    except (StartupError, TurngateError) as error:
        if options.output_format == "text":
            raise StartupError(str(error)) from None
        record = setup_failure(_well_formed(str(error)), _well_formed(options.model or ""))
        sys.stdout.buffer.write(encode_line(record))
        return FAILED
    return run_until_done(_execute(options, config, session))


def _argument_problem(options: RunOptions) -> str | None:
    if not options.task.strip():
        return "the task is empty"
    if options.input_format == "stream-json" and options.output_format != "stream-json":
        return "--input-format stream-json needs --output-format stream-json"
    if options.host_tools and options.input_format != "stream-json":
        return "--host-tools needs --input-format stream-json, on which the calls are answered"
    return None


def _session(options: RunOptions, config: RuntimeConfig) -> AgentSession:
    if not os.path.isdir(options.project):
        raise StartupError(f"--project {options.project} is not a directory")
    model = _well_formed(options.model or "").strip() or config.default_model
    config.endpoint(model)
    return AgentSession(
        model=model,
        tools=_read_tools(options.host_tools) if options.host_tools else [],
        subagents=True,
        permissions="none" if options.host_gate else "all_but_reads" if options.safe else "actuators",
        max_steps=config.steps_per_run if options.max_turns is None else options.max_turns,
        max_subagent_steps=config.steps_per_run,
    )


async def _execute(options: RunOptions, config: RuntimeConfig, session: AgentSession) -> int:
    read_input = options.input_format == "stream-json"
    task, cwd = _well_formed(options.task), _well_formed(str(options.project.resolve()))
    async with runtime_on_stdio(config, read=read_input) as (runtime, output):
        run = SingleRun(runtime, session, output, options.output_format)
        result = await run.execute(task, cwd, read_input=read_input)
    if result.error is None:
        return 0
    if options.output_format == "text":
        print(f"error: {result.error.message}", file=sys.stderr)
    return OUT_OF_STEPS if result.error.code == STEP_LIMIT_CODE else FAILED


def _well_formed(argument: str) -> str:
    """A command line can hold bytes that are not UTF-8."""
    return os.fsencode(argument).decode(errors="replace")


def _read_tools(file: Path) -> list[Tool]:
    text = read_text(file)
    try:
        declared = parse(text.encode())
        declared = declared.get("tools") if isinstance(declared, dict) else declared
        if not isinstance(declared, list):
            raise StartupError(f"{file}: must hold a JSON array of tool declarations")
        return check_tools(declared, gateway_fields=False)
    except TurngateError as error:
        raise StartupError(f"{file}: {error.detail}{_error_position(text)}") from None


def _error_position(text: str) -> str:
    """The parser counts bytes, which is no help with a file edited by hand."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f", at line {error.lineno}, column {error.colno}"
    except (ValueError, RecursionError):
        pass
    return ""
