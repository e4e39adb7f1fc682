"""The runtime's commands, for the command line to call. Integers are exit codes."""

import gc
import json
import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import uvloop

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.jsonio import encode, parse
from turngate.protocol.tools import Tool, check_tools
from turngate.runtime.agent.session import AgentSession, RuntimeContext
from turngate.runtime.config import RuntimeConfig, load_config
from turngate.runtime.transports.jan.rpc_server import RpcServer
from turngate.runtime.transports.jan.run import SingleRun, setup_failure
from turngate.runtime.transports.jan.schemas import rpc_schema, stream_schema
from turngate.runtime.transports.stdio import standard_streams
from turngate.settings.files import read_text

__all__ = ["rpc_schema", "run_task", "serve_rpc", "stream_schema"]

FAILED, BAD_ARGUMENTS, OUT_OF_STEPS, INTERRUPTED = 1, 2, 53, 130


def serve_rpc(config: Path | None, strict: bool) -> int:
    """Speak Jan's RPC on standard input and output, until the input closes."""
    return _run(_serve(load_config(config), strict))


def run_task(
    task: str,
    *,
    config: Path | None,
    model: str | None,
    output_format: str,
    input_format: str | None,
    host_tools: Path | None,
    host_gate: bool,
    safe: bool,
) -> int:
    """Run one task. A failure to set up is a lone `result` in stream-json, and otherwise a `StartupError`."""
    if problem := _argument_problem(task, output_format, input_format, host_tools):
        print(f"error: {problem}", file=sys.stderr)
        return BAD_ARGUMENTS
    as_records = output_format == "stream-json"
    try:
        loaded = load_config(config)
        session = AgentSession(
            model=_well_formed(model or "").strip() or loaded.default_model,
            tools=_read_tools(host_tools) if host_tools else [],
            subagents=True,
            permissions="none" if host_gate else "all_but_reads" if safe else "actuators",
            max_steps=loaded.steps_per_run,
            max_subagent_steps=loaded.steps_per_run,
        )
        loaded.endpoint(session.model)
    except (StartupError, TurngateError) as error:
        if not as_records:
            raise StartupError(str(error)) from None
        sys.stdout.buffer.write(encode(setup_failure(_well_formed(str(error)), None)) + b"\n")
        return FAILED
    return _run(_execute(loaded, session, _well_formed(task), as_records, input_format is not None))


def _argument_problem(
    task: str, output_format: str, input_format: str | None, tools: Path | None
) -> str | None:
    if not task.strip():
        return "the task is empty"
    if output_format not in ("text", "stream-json"):
        return f"--output-format must be text or stream-json, not {output_format!r}"
    if input_format not in (None, "stream-json"):
        return f"--input-format must be stream-json, not {input_format!r}"
    if input_format and output_format != "stream-json":
        return "--input-format stream-json needs --output-format stream-json"
    if tools and not input_format:
        return "--host-tools needs --input-format stream-json, on which the calls are answered"
    return None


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
        raise StartupError(f"{file}: {error.detail}{_line_of_fault(text)}") from None


def _line_of_fault(text: str) -> str:
    """The parser counts bytes, which is no help with a file edited by hand."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError):
            return f", at line {error.lineno}, column {error.colno}"
    return ""


def _run(main: Coroutine[Any, Any, int]) -> int:
    try:
        return uvloop.run(main)
    except KeyboardInterrupt:
        return INTERRUPTED


async def _serve(config: RuntimeConfig, strict: bool) -> int:
    with standard_streams(read=True) as output:
        async with RuntimeContext(config, strict=strict) as runtime:
            gc.freeze()  # what has been loaded so far need never be scanned again
            await RpcServer(runtime, output).serve()
    return 0


async def _execute(
    config: RuntimeConfig, session: AgentSession, task: str, as_records: bool, read: bool
) -> int:
    with standard_streams(read=read) as output:
        async with RuntimeContext(config) as runtime:
            result = await SingleRun(runtime, session, output, as_records=as_records).execute(
                task, read_input=read
            )
    if result.error is None:
        return 0
    if not as_records:
        print(f"error: {result.error.message}", file=sys.stderr)
    return OUT_OF_STEPS if result.stop_reason == "max_turns" else FAILED
