"""Hosts an agent of the OpenAI Agents SDK. Deltas come from its stream, and all else from its hooks."""

import asyncio
import copy
import dataclasses
import logging
import math
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

import agents
import pydantic_core
from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Runner, ToolApprovalItem
from agents.result import RunResultStreaming
from agents.run_config import CallModelData, ModelInputData, RunConfig
from agents.tool import (
    default_tool_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from turngate.agent.adapter import AgentError, FrameworkAdapter, Run
from turngate.agent.checkpoints import State
from turngate.agent.frameworks.openai_agents.items import CutAnswer, from_chat
from turngate.agent.frameworks.openai_agents.mcp import McpServers
from turngate.agent.host import denial
from turngate.protocol.conversation.messages import AssistantMessage, ToolCallPart
from turngate.protocol.conversation.parts import ImagePart, TextPart, text_of
from turngate.protocol.conversation.transcript import for_model
from turngate.protocol.events import TokenUsage
from turngate.protocol.ids import new_id
from turngate.runtime.agent.requests import PermissionReply, ToolReply
from turngate.runtime.providers.apis.responses_stream import REASONING_DELTAS

logger = logging.getLogger(__name__)

_LAST_EVENTS = ("response.completed", "response.incomplete")


class OpenAIAgentsAdapter(FrameworkAdapter):
    framework = "openai_agents"
    follows_tools = False

    def __init__(self, agent: Agent[Any]) -> None:
        self._agent = agent
        self._servers = McpServers()
        self.can_continue_answers = _can_continue_answers(agent)

    async def run(self, run: Run) -> None:
        recorder, hooks = run.recorder, _GatewayHooks(run, self._servers)
        saved, later = recorder.checkpoints.state, recorder.checkpoints.later
        items: list[Any] = [
            *copy.deepcopy(saved.get("items", [])),
            *(it for each in later for it in from_chat(each)),
        ]
        agent = hooks.first_agent(self._agent, saved if run.resumed else {})
        await self._servers.connect(hooks.agents.values())
        options: Any = {"hooks": hooks, "max_turns": None}  # The gateway applies `steps_per_turn`.
        options["run_config"] = RunConfig(call_model_input_filter=hooks.prepare_request)
        try:
            result = Runner.run_streamed(agent, items, context=run.deps, **options)
            await hooks.follow(result)
            while result.interruptions:
                state = result.to_state()
                answers = await asyncio.gather(*map(hooks.ask, result.interruptions))
                for item, answer in zip(result.interruptions, answers, strict=True):
                    if answer.decision == "deny":
                        message = denial(item.name or "", answer)
                        state.reject(item, rejection_message=message)
                        recorder.result(item.call_id or "", ToolReply(message, is_error=True))
                    else:
                        state.approve(item)
                result = Runner.run_streamed(agent, state, **options)
                await hooks.follow(result)
        except agents.InputGuardrailTripwireTriggered:
            # The refused input must not reach the model with the next turn.
            refused = max(index for index, item in enumerate(items) if item.get("role") == "user")
            recorder.save(_state(items[:refused], agent))
            raise AgentError("the agent's guardrail refused the input") from None
        except agents.OutputGuardrailTripwireTriggered:
            recorder.discard_stream()
            recorder.save(_state(hooks.model_input, agent))
            raise AgentError("the agent's guardrail refused the answer") from None
        except agents.ModelBehaviorError:
            if (text := hooks.cut_text) is None:
                raise
            if cut := hooks.cut_answer.continuation:
                (text,) = cut.whole([text])
            said = from_chat(AssistantMessage([TextPart(text)]))
            await recorder.finish(_state([*hooks.model_input, *said], result.last_agent), text)
            return
        items = hooks.cut_answer.with_sent_text(result.to_input_list(mode="normalized"))
        hooks.report_results(items)
        await recorder.finish(_state(items, result.last_agent), _text(result.final_output or ""))


class _GatewayHooks(agents.RunHooks[Any]):
    def __init__(self, run: Run, servers: McpServers) -> None:
        self.agents: dict[str, Agent[Any]] = {}
        """This run's copies of the agent and of those that it hands off to, by name."""
        self.model_input: list[Any] = []
        self.cut_text: str | None = None
        """The text of an answer that the Responses API ended early, which the SDK treats as a failure."""
        self.cut_answer = CutAnswer()
        self._servers = servers
        self._known: dict[str, Agent[Any]] = {}
        """The agents that a new process can find by name, without running a handoff."""
        self._guardrails = 0
        """How many input guardrails this run has."""
        self._verdicts: Callable[[], list[agents.InputGuardrailResult]] = list
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self._recorder, self._host, self._session_id = run.recorder, run.host, run.turn.session_id
        self._streamed = asyncio.Event()
        self._calls: dict[int, Any] = {}
        self._failed: set[str] = set()

    def first_agent(self, entry: Agent[Any], saved: State) -> Agent[Any]:
        """A resumed run goes to the agent that had it. Its input is checked unless it has passed."""
        agent = self.copy_with_session_tools(entry)
        self._known = dict(self.agents)
        agent = self._known.get(saved.get("agent", [""])[0], agent)
        agent.input_guardrails = [] if saved.get("input_passed") == [True] else entry.input_guardrails
        self._guardrails = len(agent.input_guardrails)
        return agent

    def copy_with_session_tools(self, agent: Agent[Any]) -> Agent[Any]:
        """A copy of the agent that has the session's tools, and passes them on in a handoff."""
        if id(agent) not in self._copies:
            offered = [
                FunctionTool(
                    name, tool.description, tool.parameters, self._run_tool, strict_json_schema=False
                )
                for name, tool in self._host.offered().items()
            ]
            clone = agent.clone(tools=[*map(self._log_failures, agent.tools), *offered])
            self._copies[id(agent)], self.agents[agent.name] = (agent, clone), clone
            clone.handoffs = [self._copy_handoff(target) for target in agent.handoffs]
        return self._copies[id(agent)][1]

    def _copy_handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            return self.copy_with_session_tools(target)

        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            agent = self.copy_with_session_tools(await target.on_invoke_handoff(context, arguments))
            await self._servers.connect(self.agents.values())
            return agent

        handoff = dataclasses.replace(target, on_invoke_handoff=invoke)
        # The SDK finds a paused run's agents through this reference.
        if isinstance(known := target._agent_ref and target._agent_ref(), Agent):
            handoff._agent_ref = weakref.ref(self.copy_with_session_tools(known))
        return handoff

    def _log_failures(self, tool: agents.Tool) -> agents.Tool:
        """By default the SDK tells the model that a tool failed, and tells nobody why."""

        def on_failure(context: RunContextWrapper[Any], error: Exception) -> str:
            extra = {"session_id": self._session_id}
            logger.error("the agent's tool '%s' failed", tool.name, exc_info=error, extra=extra)
            self._failed.add(getattr(context, "tool_call_id", ""))
            return default_tool_error_function(context, error)

        if (
            isinstance(tool, FunctionTool)
            and resolve_function_tool_failure_error_function(tool) is default_tool_error_function
        ):
            return set_function_tool_failure_error_function(copy.copy(tool), on_failure)
        return tool

    async def follow(self, result: RunResultStreaming) -> None:
        self._verdicts = lambda: result.input_guardrail_results
        try:
            async for event in result.stream_events():
                if event.type == "raw_response_event":
                    await self._report(event.data)
        finally:
            if not result.is_complete:
                result.cancel()
            self._recorder.usage_so_far(_usage(result.context_wrapper.usage))

    async def ask(self, item: ToolApprovalItem) -> PermissionReply:
        call = ToolCallPart(item.call_id or new_id("call"), item.name or "", item.arguments or "{}")
        return await self._host.ask(call.id, call.name, call.parse_arguments())

    def report_results(self, items: list[Any]) -> None:
        """Handoffs and refused calls have a result, though no tool ran."""
        for item in reversed(items):
            if item.get("type") == "function_call_output":
                self._recorder.result(item["call_id"], ToolReply(_text(item["output"])))

    async def prepare_request(self, data: CallModelData[Any]) -> ModelInputData:
        """What this adds is sent to the model, but stays out of the run's items."""
        agent, cut = data.agent, self.cut_answer
        if not any(agent is clone for _, clone in self._copies.values()):
            return data.model_data  # An agent that is used as a tool inherits this filter.
        items = self.model_input = cut.with_sent_text(data.model_data.input)
        self.report_results(items)
        self._host.handed_off = False
        self._streamed.clear()
        cut.continuation = self._recorder.begin_request(lambda: self._state_in_run(items, agent))
        if not _can_continue_answers(agent) or self._known.get(agent.name) is not agent:
            await self._host.forbid_resuming()
        return ModelInputData([*items, *cut.request_items()], data.model_data.instructions)

    def _state_in_run(self, items: list[Any], agent: Agent[Any]) -> State:
        passed = sum(not verdict.output.tripwire_triggered for verdict in self._verdicts())
        return _state(items, agent) | {"input_passed": [passed >= self._guardrails]}

    def on_llm_end(self, context: Any, agent: Any, response: Any) -> Coroutine[Any, Any, None]:
        """This is not `async`, so that a cut answer is whole before the SDK starts the agent's own hook."""
        self.cut_answer.join(response.output)
        return self._record_answer(context, agent, response)

    async def _record_answer(self, context: Any, agent: Agent[Any], response: agents.ModelResponse) -> None:
        await self._streamed.wait()  # The deltas come through a queue, and must be reported first.
        self._recorder.usage_so_far(_usage(context.usage))
        # The SDK drops the finish reason of chat completions, so only the agent's own limit can show a cut.
        cut = response.usage.output_tokens >= (agent.model_settings.max_tokens or math.inf)
        self._recorder.finish_reason = "length" if cut else "stop"
        output: list[Any] = response.output
        text = "".join(agents.ItemHelpers.extract_text(item) or "" for item in output)
        calls = [
            ToolCallPart(item.call_id, item.name, item.arguments or "{}")
            for item in output
            if item.type == "function_call"
        ]
        if self.cut_answer.continuation and not text and not calls:
            # Output guardrails would be shown an empty answer.
            raise AgentError("the model did not carry on its answer", retryable=True)
        items = self.cut_answer.with_sent_text([*self.model_input, *response.to_input_items()])
        await self._recorder.answer(text, calls, self._state_in_run(items, agent))
        await self._host.commit_answer()

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        self._host.handed_off = True

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        if isinstance(context, ToolContext):
            failed = context.tool_call_id in self._failed
            self._recorder.result(context.tool_call_id, ToolReply(_text(result), failed))

    async def _run_tool(self, context: ToolContext[Any], arguments: str) -> Any:
        call = ToolCallPart(context.tool_call_id, context.tool_name, arguments or "{}")
        answer = await self._host.run_tool(call)
        content = for_model(answer.content, answer.is_error)
        if isinstance(content, str):
            return content
        return [
            agents.ToolOutputImage(image_url=part.url)
            if isinstance(part, ImagePart)
            else agents.ToolOutputText(text=text_of([part]))
            for part in content
        ]

    async def _report(self, event: Any) -> None:
        if event.type in ("response.output_text.delta", "response.refusal.delta"):
            await self._recorder.text(event.delta)
        elif event.type in REASONING_DELTAS:
            await self._recorder.reasoning(event.delta)
        elif event.type == "response.output_item.added" and event.item.type == "function_call":
            self._calls[event.output_index] = event.item
            await self._recorder.call_delta(event.item.call_id, event.item.name, "")
        elif event.type == "response.function_call_arguments.delta" and event.output_index in self._calls:
            call = self._calls[event.output_index]
            await self._recorder.call_delta(call.call_id, call.name, event.delta)
        elif event.type in _LAST_EVENTS:
            if details := event.response.incomplete_details:
                self.cut_text = event.response.output_text
                self._recorder.finish_reason = (
                    "content_filter" if details.reason == "content_filter" else "length"
                )
            self._streamed.set()


def _can_continue_answers(agent: Agent[Any]) -> bool:
    """An enforced format or call would begin again, and other kinds of tool run without a commit."""
    free = agent.output_type in (None, str) and agent.model_settings.tool_choice in (None, "auto", "none")
    return free and all(isinstance(tool, FunctionTool) for tool in agent.tools)


def _text(value: object) -> str:
    return value if isinstance(value, str) else pydantic_core.to_json(value, serialize_unknown=True).decode()


def _state(items: list[Any], agent: Agent[Any]) -> State:
    return {"items": pydantic_core.to_jsonable_python(items), "agent": [agent.name]}


def _usage(usage: agents.Usage) -> TokenUsage:
    return TokenUsage(
        usage.input_tokens,
        usage.output_tokens,
        usage.total_tokens,
        cached_tokens=usage.input_tokens_details.cached_tokens,
        reasoning_tokens=usage.output_tokens_details.reasoning_tokens,
    )
