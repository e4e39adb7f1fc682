"""Requests for Anthropic's Messages API."""

from itertools import groupby

from turngate.protocol.conversation.messages import (
    CONTEXT,
    AssistantMessage,
    Message,
    ReasoningPart,
    ToolCallPart,
    ToolMessage,
    field_of,
)
from turngate.protocol.conversation.parts import Content, ImagePart, PdfPart, as_parts, text_of
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.models.settings import MIN_THINKING_BUDGET, NamedTool, ToolChoice
from turngate.runtime.providers.apis.anthropic_stream import Reader
from turngate.runtime.providers.base import Endpoint, PreparedRequest, present

__all__ = ["Reader", "body", "headers"]

API_VERSION = "2023-06-01"
MIN_CACHED_CHARACTERS = 2048
"""A shorter system prompt and tool list hold too few tokens for any model to cache them by themselves."""

_CACHE = {"type": "ephemeral"}
_THINKING_TYPES = ("thinking", "redacted_thinking")
_THINKING_BUDGETS = {"minimal": MIN_THINKING_BUDGET, "low": 2048, "medium": 8192, "high": 16_384}
_LARGEST_BUDGET = 24_576


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"anthropic-version": API_VERSION} | ({"x-api-key": endpoint.api_key} if endpoint.api_key else {})


def body(request: PreparedRequest) -> JsonObject:
    profile, settings = request.profile, request.settings
    caches = profile.caching == "breakpoints"
    turns: list[tuple[str, list[JsonObject]]] = []
    for message in request.messages:
        # This message will change when a newer context arrives, so cache everything before it.
        if caches and turns and not isinstance(message, AssistantMessage) and field_of(message, CONTEXT):
            turns[-1][1][-1]["cache_control"] = _CACHE
        if (turn := _turn(message))[1]:
            turns.append(turn)
    tools = [
        present(name=each["name"], description=each["description"] or None, input_schema=each["parameters"])
        for each in request.functions
    ]
    max_tokens = settings.max_output_tokens or profile.default_output_tokens
    thinking, effort = _thinking(request, max_tokens)
    strict = request.output_format == "strict"
    output_format = {"type": "json_schema", "schema": request.output_schema} if strict else None
    system: str | list[JsonObject] | None = request.system if request.system.strip() else None
    # The mark on the request moves with the conversation. This one is shared by all of an agent's sessions.
    if caches and system and len(system) + len(encode(tools)) >= MIN_CACHED_CHARACTERS:
        system = [{"type": "text", "text": system, "cache_control": _CACHE}]
    return present(
        model=request.model,
        max_tokens=max_tokens,
        system=system,
        messages=[
            {"role": role, "content": [block for _, blocks in run for block in blocks]}
            for role, run in groupby(turns, key=lambda turn: turn[0])
        ],
        tools=tools or None,
        tool_choice=settings.tool_choice and _tool_choice(settings.tool_choice),
        temperature=settings.temperature,
        top_p=settings.top_p,
        thinking=thinking,
        output_config=present(effort=effort, format=output_format) or None,
        cache_control=_CACHE if caches else None,
        stream=True,
    )


def _thinking(request: PreparedRequest, max_tokens: int) -> tuple[JsonObject | None, str | None]:
    """The `thinking` field and the effort, in the way that the model's generation takes them."""
    profile, effort = request.profile, request.settings.reasoning_effort
    if effort == "none":
        return {"type": profile.thinking_off}, None
    if effort and profile.thinking == "budget":
        budget = min(_THINKING_BUDGETS.get(effort, _LARGEST_BUDGET), max_tokens * 3 // 4)
        return {"type": "enabled", "budget_tokens": max(budget, MIN_THINKING_BUDGET)}, None
    if profile.thinking == "adaptive" and (effort or profile.reasons_by_default):
        return {"type": "adaptive", "display": "summarized"}, effort
    return None, effort


def _tool_choice(choice: ToolChoice) -> JsonObject:
    if isinstance(choice, NamedTool):
        return {"type": "tool", "name": choice.name}
    return {"type": "any" if choice == "required" else choice}


def _turn(message: Message) -> tuple[str, list[JsonObject]]:
    if isinstance(message, AssistantMessage):
        return "assistant", _answer_blocks(message)
    blocks = _blocks(message.content)
    if isinstance(message, ToolMessage):
        result = present(content=blocks or None, is_error=message.is_error or None)
        blocks = [{"type": "tool_result", "tool_use_id": message.tool_call_id, **result}]
    return "user", blocks


def _answer_blocks(message: AssistantMessage) -> list[JsonObject]:
    """Signed reasoning goes back in the place where it came. The API refuses an answer that ends with it."""
    blocks: list[JsonObject] = []
    for part in message.parts:
        signed = part.provider_data or {}
        if isinstance(part, ToolCallPart):
            blocks.append(
                {"type": "tool_use", "id": part.id, "name": part.name, "input": part.parse_arguments()}
            )
        elif not isinstance(part, ReasoningPart):
            blocks += _blocks(part.text)
        elif signed.get("type") == "thinking":
            blocks.append({"type": "thinking", "thinking": part.text, "signature": signed.get("signature")})
        elif signed.get("type") == "redacted_thinking":
            blocks.append({"type": "redacted_thinking", "data": signed.get("data")})
    while blocks and blocks[-1]["type"] in _THINKING_TYPES:
        blocks.pop()
    return blocks


def _blocks(content: Content) -> list[JsonObject]:
    """The API refuses blank text blocks."""
    blocks: list[JsonObject] = []
    for part in as_parts(content):
        if isinstance(part, ImagePart):
            source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
            blocks.append({"type": "image", "source": source})
        elif isinstance(part, PdfPart):
            source = {"type": "base64", "media_type": "application/pdf", "data": part.base64}
            blocks.append({"type": "document", "source": source, "title": part.filename})
        elif (text := text_of([part])).strip():
            blocks.append({"type": "text", "text": text})
    return blocks
