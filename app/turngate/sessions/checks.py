"""Checks a turn's calls and output against their schemas and `before_tool`, and tells the state machine."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from turngate.protocol.errors import TurngateError
from turngate.protocol.schema.json_schema import is_quickly_valid
from turngate.protocol.tools import Tool
from turngate.sessions.machine import effects
from turngate.sessions.machine.records import Call
from turngate.sessions.machine.tools.calls import NO_OBJECTION, Verdict
from turngate.sessions.machine.turns import SessionMachine
from turngate.sessions.resources import SharedResources


class Checks:
    def __init__(
        self, resources: SharedResources, machine: SessionMachine, run_effects: Callable[[], None]
    ) -> None:
        self._resources = resources
        self._machine = machine
        self._run_effects = run_effects
        self._id, self._config = machine.log.session_id, machine.log.config
        self._tasks: list[asyncio.Task[None]] = []

    def start_call(self, call: Call, tool: Tool) -> None:
        valid = is_quickly_valid(tool.schema, call.args)
        if valid and self._resources.hooks.before_tool is None:
            self._machine.calls.checked(call, tool, None)
        else:
            self._tasks.append(self._resources.spawn(self._check_call(call, tool, valid)))

    def start_prompt(self, prompt: effects.CheckPrompt) -> None:
        if self._resources.hooks.before_tool is None:
            self._machine.calls.prompt_checked(prompt)
        else:
            self._tasks.append(self._resources.spawn(self._check_prompt(prompt)))

    def start_output(self, check: effects.CheckOutput) -> None:
        self._tasks.append(self._resources.spawn(self._check_output(check)))

    def cancel(self) -> None:
        while self._tasks:
            self._tasks.pop().cancel()

    async def _check_call(self, call: Call, tool: Tool, valid: bool) -> None:
        owner, checker = self._config.owner or self._id, self._resources.checker
        problem = None if valid else await checker.check_arguments(owner, tool.schema, call.args)
        verdict = NO_OBJECTION if problem else await self._verdict(call.tool_name, call.args)
        self._machine.calls.checked(call, tool, problem, verdict)
        self._run_effects()

    async def _check_prompt(self, prompt: effects.CheckPrompt) -> None:
        self._machine.calls.prompt_checked(prompt, await self._verdict(prompt.call.tool_name, prompt.args))
        self._run_effects()

    async def _verdict(self, name: str, args: Raw) -> Verdict:
        hooks = self._resources.hooks
        try:
            return Verdict(approval=await hooks.screen_call(self._id, self._config, name, args))
        except TurngateError as error:
            return Verdict(denial=error.detail)

    async def _check_output(self, check: effects.CheckOutput) -> None:
        problem = await self._resources.checker.check_arguments(
            self._config.owner or self._id, check.schema, check.output
        )
        self._machine.output_checked(check, problem)
        self._run_effects()
