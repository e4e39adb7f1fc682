"""Hosts a Pydantic AI agent. A capability, added for each run, reports to the gateway and asks it."""

import asyncio
import base64
from collections.abc import AsyncIterable, Sequence
from dataclasses import replace
from typing import Any

import pydantic_core
from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext, ToolDefinition
from pydantic_ai import messages as m
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.toolsets import ExternalToolset, ToolsetTool
from pydantic_ai.usage import RunUsage, UsageLimits

from turngate.agent.adapter import FrameworkAdapter, Run
from turngate.agent.checkpoints import State
from turngate.agent.continuation import Continuation
from turngate.agent.host import denial
from turngate.protocol.conversation.messages import AssistantMessage, Message, ToolCallPart, ToolMessage
from turngate.protocol.conversation.parts import Content, ImagePart, text_of
from turngate.protocol.events import TokenUsage
from turngate.runtime.agent.requests import ToolReply
from turngate.runtime.providers.response import INCOMPLETE_REASONS


class PydanticAdapter(FrameworkAdapter):
    framework = "pydantic_ai"
    takes_edits = True

    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        self._agent = agent
        self.deps_type = agent.deps_type

    async def run(self, run: Run) -> None:
        checkpoints, usage = run.recorder.checkpoints, RunUsage()
        history = m.ModelMessagesTypeAdapter.validate_json(
            pydantic_core.to_json(checkpoints.state.get("messages", []))
        )
        later = list(checkpoints.later)
        prompt = None if run.resumed else _content(later.pop().content)
        for message in later:
            history.append(_from_chat(message, history))
        # The agent adds its `system_prompt` only to an empty history, and a converted one has none.
        reinject = [ReinjectSystemPrompt[Any](id=None)] if history and not checkpoints.state else []
        try:
            result = await self._agent.run(
                prompt,
                message_history=history,
                conversation_id=run.turn.session_id,
                deps=run.deps,
                toolsets=[_SessionTools(run)],
                capabilities=[_GatewayCapability(run), *reinject],
                usage=usage,
                usage_limits=UsageLimits(request_limit=None),  # The gateway applies `steps_per_turn`.
            )
        finally:
            run.recorder.usage_so_far(_usage(usage))
        output = result.output
        if output is not None and not isinstance(output, str):
            output = pydantic_core.to_json(output, serialize_unknown=True).decode()
        await run.recorder.finish(_state(result.all_messages()), output or "")


class _SessionTools(ExternalToolset[Any]):
    def __init__(self, run: Run) -> None:
        super().__init__([])
        self._host = run.host

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self.tool_defs = [
            ToolDefinition(name=name, description=tool.description, parameters_json_schema=tool.parameters)
            for name, tool in self._host.offered().items()
        ]
        return await super().get_tools(ctx)


class _GatewayCapability(AbstractCapability[Any]):
    def __init__(self, run: Run) -> None:
        self._recorder, self._host = run.recorder, run.host
        self._calls: dict[int, m.ToolCallPart] = {}
        """The calls that the model is writing, by the index of their part."""
        self._cut: Continuation | None = None
        self._cut_for_handlers: Continuation | None = None
        """The same, until the stream has passed the answer's first text on."""

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """This comes after the agent's own checks of the request, and changes nothing in its history."""
        self._cut = self._cut_for_handlers = self._recorder.begin_request(lambda: _state(ctx.messages))
        asked = request_context.model_request_parameters
        if asked.native_tools or asked.output_mode == "native":
            await self._host.forbid_resuming()
        if self._cut:
            added = [_from_chat(message, []) for message in self._cut.messages]
            return replace(request_context, messages=[*request_context.messages, *added])
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: m.ModelResponse
    ) -> m.ModelResponse:
        if self._cut is None:
            return response
        parts = list(response.parts)
        if not any(isinstance(part, m.TextPart) for part in parts):
            parts.insert(sum(isinstance(part, m.ThinkingPart) for part in parts), m.TextPart(""))
        texts = iter(self._cut.whole([part.content for part in parts if isinstance(part, m.TextPart)]))
        whole: list[m.ModelResponsePart] = [
            replace(it, content=next(texts)) if isinstance(it, m.TextPart) else it for it in parts
        ]
        return replace(response, parts=whole)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, ModelRequestNode):
            for part in node.request.parts:
                if isinstance(part, m.ToolReturnPart):
                    self._report_result(part)
        elif isinstance(node, CallToolsNode):
            response = node.model_response
            self._recorder.usage_so_far(_usage(ctx.usage))
            cut = response.finish_reason in INCOMPLETE_REASONS
            self._recorder.finish_reason = str(response.finish_reason) if cut else "stop"
            calls = [_call(part) for part in response.tool_calls]
            await self._recorder.answer(response.text or "", calls, _state(ctx.messages))
            await self._host.commit_answer()
        return node

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[m.AgentStreamEvent]
    ) -> AsyncIterable[m.AgentStreamEvent]:
        """The agent's own stream handlers come next. If a cut answer gets more text, they get all of it."""
        async for event in stream:
            await self._report(event)
            if (cut := self._cut_for_handlers) is None:
                yield event
                continue
            match event:
                case m.PartStartEvent(part=m.TextPart() as part):
                    yield replace(event, part=replace(part, content=cut.sent))
                case m.PartDeltaEvent(delta=m.TextPartDelta()):
                    pass
                case m.PartEndEvent(part=m.TextPart() as part):
                    (whole,) = cut.whole([part.content])
                    yield m.PartDeltaEvent(index=event.index, delta=m.TextPartDelta(whole[len(cut.sent) :]))
                    yield replace(event, part=replace(part, content=whole))
                    self._cut_for_handlers = None
                case _:
                    yield event

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        approvals, calls = await asyncio.gather(
            asyncio.gather(*(self._approve(ctx, call) for call in requests.approvals)),
            asyncio.gather(*map(self._run_tool, requests.calls)),
        )
        return DeferredToolResults(approvals=dict(approvals), calls=dict(calls))

    async def _approve(
        self, ctx: RunContext[Any], call: m.ToolCallPart
    ) -> tuple[str, ToolApproved | ToolDenied]:
        tool = ctx.tools.get(call.tool_name)
        schema = tool.parameters_json_schema if tool else None
        answer = await self._host.ask(call.tool_call_id, call.tool_name, call.args_as_dict(), schema)
        if answer.decision == "deny":
            return call.tool_call_id, ToolDenied(denial(call.tool_name, answer))
        if answer.args is not None:
            call.args = answer.args  # The model then sees the call as it was run.
        return call.tool_call_id, ToolApproved(override_args=answer.args)

    async def _run_tool(self, call: m.ToolCallPart) -> tuple[str, Any]:
        answer = await self._host.run_tool(_call(call))
        result = ToolFailed(text_of(answer.content)) if answer.is_error else _content(answer.content)
        return call.tool_call_id, result

    async def _report(self, event: m.AgentStreamEvent) -> None:
        recorder = self._recorder
        match event:
            case (
                m.PartStartEvent(part=m.TextPart(content=text))
                | m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=text))
            ):
                await recorder.text(text)
            case (
                m.PartStartEvent(part=m.ThinkingPart(content=thought))
                | m.PartDeltaEvent(delta=m.ThinkingPartDelta(content_delta=str(thought)))
            ):
                await recorder.reasoning(thought)
            case m.PartStartEvent(part=m.ToolCallPart() as call):
                self._calls[event.index] = call
                delta = call.args_as_json_str() if isinstance(call.args, dict) else call.args
                await recorder.call_delta(call.tool_call_id, call.tool_name, delta or "")
            case m.PartStartEvent():
                self._calls.pop(event.index, None)
            case m.PartDeltaEvent(delta=m.ToolCallPartDelta(args_delta=str(more))) if (
                event.index in self._calls
            ):
                call = self._calls[event.index]
                await recorder.call_delta(call.tool_call_id, call.tool_name, more)
            case m.ToolResultEvent():
                self._report_result(event.part)
            case m.ModelResponseRejectedEvent():
                recorder.discard_stream()

    def _report_result(self, part: m.ToolReturnPart) -> None:
        text = part.model_response_str(wrap_if_error=False)
        self._recorder.result(part.tool_call_id, ToolReply(text, is_error=part.outcome != "success"))


def _call(part: m.ToolCallPart) -> ToolCallPart:
    arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
    return ToolCallPart(part.tool_call_id, part.tool_name, arguments or "{}")


def _state(messages: Sequence[m.ModelMessage]) -> State:
    return {"messages": pydantic_core.from_json(m.ModelMessagesTypeAdapter.dump_json(list(messages)))}


def _usage(usage: RunUsage) -> TokenUsage:
    return TokenUsage(
        *(usage.input_tokens, usage.output_tokens, usage.total_tokens),
        *(usage.cache_read_tokens, usage.cache_write_tokens, usage.output_reasoning_tokens),
    )


def _content(content: Content) -> str | list[m.UserContent]:
    if isinstance(content, str):
        return content
    return [
        m.BinaryContent(base64.b64decode(part.base64), media_type=part.media_type)
        if isinstance(part, ImagePart)
        else text_of([part])
        for part in content
    ]


def _from_chat(message: Message, earlier: list[m.ModelMessage]) -> m.ModelMessage:
    if isinstance(message, AssistantMessage):
        calls = [m.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
        return m.ModelResponse([*([m.TextPart(message.content)] if message.content else []), *calls])
    if isinstance(message, ToolMessage):
        answer = next(each for each in reversed(earlier) if isinstance(each, m.ModelResponse))
        name = next((c.tool_name for c in answer.tool_calls if c.tool_call_id == message.tool_call_id), "")
        return m.ModelRequest([m.ToolReturnPart(name, _content(message.content), message.tool_call_id)])
    return m.ModelRequest([m.UserPromptPart(_content(message.content))])
