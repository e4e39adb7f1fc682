"""The middleware that offers a session's tools to an agent made with LangChain's `create_agent`."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from turngate.agent.continuation import Continuation
from turngate.agent.frameworks.langgraph.adapter import CURRENT_RUN
from turngate.agent.frameworks.langgraph.state import call_of, from_chat, message_content
from turngate.agent.frameworks.langgraph.stream import ModelCallMarker
from turngate.protocol.conversation.transcript import for_model

__all__ = ["SessionTools"]


class _State(AgentState[Any]):
    turngate_session_tools: NotRequired[Annotated[bool, PrivateStateAttr]]
    """Never set. The host looks for this key, to learn that a graph takes tools."""


class SessionTools(AgentMiddleware[_State, Any, Any]):
    """Add it to `middleware`. Outside a turn it does nothing, so the agent still runs on its own."""

    state_schema = _State

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        if (run := CURRENT_RUN.get(None)) is None:
            return await handler(request)
        request.runtime.stream_writer(call := ModelCallMarker(resumable=_is_resumable(request, handler)))
        await call.wait()
        tools = [*request.tools, *(tool.spec() for tool in run.host.offered().values())]
        messages: list[Any] = _with_images_moved(request.messages)
        messages += map(from_chat, call.cut.messages if call.cut else ())
        response = await handler(request.override(tools=tools, messages=messages))
        if call.cut:
            response.result[0].content = _whole_content(response.result[0].content, call.cut)
        return response

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        if (run := CURRENT_RUN.get(None)) is None:
            return await handler(request)
        # The host sets the event when it comes to it in the stream, having reported the call by then.
        request.runtime.stream_writer(reported := asyncio.Event())
        await reported.wait()
        call = call_of(request.tool_call)
        if call.name not in run.host.tools:
            return await handler(request)
        answer = await run.host.run_tool(call)
        return ToolMessage(
            message_content(for_model(answer.content, answer.is_error)),
            tool_call_id=call.id,
            name=call.name,
            status="error" if answer.is_error else "success",
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """A synchronous run, such as `agent.invoke` in a script, is offered no tools."""
        return handler(request)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
    ) -> ToolMessage | Command[Any]:
        return handler(request)


def _is_resumable(request: ModelRequest[Any], handler: object) -> bool:
    """A provider runs its own tools, given as dicts, as it answers. An enforced format begins again.

    Middleware between this one and the model could add either, and would check only the rest of an answer.
    """
    if getattr(handler, "__name__", None) != "_execute_model_async":
        return False
    may_enforce = request.response_format is not None and not isinstance(
        request.response_format, ToolStrategy
    )
    return not may_enforce and not any(isinstance(tool, dict) for tool in request.tools)


def _whole_content(content: str | list[Any], cut: Continuation) -> str | list[Any]:
    if isinstance(content, str):
        return cut.whole([content])[0]
    blocks = [{"type": "text", "text": it} if isinstance(it, str) else dict(it) for it in content]
    if not (texts := [block for block in blocks if block["type"] == "text"]):
        texts = [{"type": "text", "text": ""}]
        blocks.insert(sum(block["type"].endswith(("reasoning", "thinking")) for block in blocks), texts[0])
    for block, text in zip(texts, cut.whole([block["text"] for block in texts]), strict=True):
        block["text"] = text
    return blocks


def _with_images_moved(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Chat completions refuses an image in a tool's result, so it follows the round's results instead."""
    moved: list[AnyMessage] = []
    for are_results, group in itertools.groupby(messages, lambda message: isinstance(message, ToolMessage)):
        images: list[Any] = []
        for message in group:
            found = [it for it in message.content_blocks if it["type"] == "image"] if are_results else []
            images += found
            text = f"{message.text}\n(Its images follow the results.)".lstrip()
            moved.append(message.model_copy(update={"content": text}) if found else message)
        if images:
            moved.append(HumanMessage([{"type": "text", "text": "The tools' images:"}, *images]))
    return moved
