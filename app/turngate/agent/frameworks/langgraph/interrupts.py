"""A graph's interrupts as permission requests."""

import asyncio
from typing import Any

import pydantic_core
from langgraph.types import Command, Interrupt, StateSnapshot

from turngate.agent.adapter import Run
from turngate.agent.host import denial
from turngate.protocol.ids import new_id
from turngate.protocol.jsonio import JsonObject
from turngate.runtime.agent.requests import ToolReply

_ANY_OBJECT = {"type": "object"}


class InterruptResolver:
    """Answers the interrupts of one pause."""

    def __init__(self, run: Run, schemas: dict[str, JsonObject]) -> None:
        self._run = run
        self._schemas = schemas
        self._unasked = list(run.recorder.open_calls.values())

    async def resume_command(self, paused: StateSnapshot) -> Command[Any]:
        asked = {each.id: self._answer(task.name, each) for task in paused.tasks for each in task.interrupts}
        return Command(resume=dict(zip(asked, await asyncio.gather(*asked.values()), strict=True)))

    async def pass_breakpoint(self, paused: StateSnapshot) -> bool:
        """At `interrupt_before` or `interrupt_after` the graph can only go on as a whole, or stop."""
        calls = [(call.id, call.name, call.parse_arguments()) for call in self._unasked]
        for call_id, name, args in calls or [(new_id("call"), node, {}) for node in paused.next]:
            answer = await self._run.host.ask(call_id, name, args)
            if answer.decision == "deny":
                for call in self._unasked:
                    self._run.recorder.result(call.id, ToolReply(denial(name, answer), is_error=True))
                return False
        return True

    async def _answer(self, node: str, interrupt: Interrupt[Any]) -> Any:
        """The first two shapes are those of `HumanInTheLoopMiddleware`. Any other gets True or False."""
        match value := pydantic_core.to_jsonable_python(interrupt.value, serialize_unknown=True):
            case {"action_requests": list(actions), "review_configs": list(configs)}:
                editable = {it["action_name"] for it in configs if "edit" in it["allowed_decisions"]}
                decisions = (self._decide(action, action["name"] in editable) for action in actions)
                return {"decisions": await asyncio.gather(*decisions)}
            case {"type": "tool_approval"}:
                return await self._decide(value, "edit" in _decision_types(interrupt.response_schema))
        args = value if isinstance(value, dict) else {"value": value}
        return (await self._run.host.ask(new_id("call"), node, args)).decision != "deny"

    async def _decide(self, action: JsonObject, editable: bool) -> JsonObject:
        name, args = action["name"], action["args"]
        call = next((c for c in self._unasked if (c.name, c.parse_arguments()) == (name, args)), None)
        if call:
            self._unasked.remove(call)
        schema = self._schemas.get(name, _ANY_OBJECT) if editable else None
        answer = await self._run.host.ask(call.id if call else new_id("call"), name, args, schema)
        if answer.decision == "deny":
            return {"type": "reject"} | ({"message": answer.reason} if answer.reason else {})
        if answer.args is not None:
            return {"type": "edit", "edited_action": {"name": name, "args": answer.args}}
        return {"type": "approve"}


def _decision_types(schema: Any) -> list[str]:
    """The decisions that an interrupt's JSON Schema allows, if it allows more than one."""
    return list(schema.get("discriminator", {}).get("mapping", ())) if isinstance(schema, dict) else []
