"""Requests for OpenAI's Responses API. Nothing is stored there: each one carries the whole conversation."""

from collections.abc import Iterator

from turngate.protocol.conversation.messages import (
    AssistantMessage,
    Message,
    ReasoningPart,
    ToolCallPart,
    ToolMessage,
)
from turngate.protocol.conversation.parts import Content, ImagePart, Part, PdfPart, media_of, text_of
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.settings import NamedTool
from turngate.runtime.providers.apis.openai import headers
from turngate.runtime.providers.apis.responses_stream import Reader
from turngate.runtime.providers.base import PreparedRequest, present

__all__ = ["Reader", "body", "headers"]


def body(request: PreparedRequest) -> JsonObject:
    profile, settings = request.profile, request.settings
    effort, choice = settings.reasoning_effort, settings.tool_choice
    reasons = effort != "none" if effort else profile.reasons_by_default
    summary = "auto" if reasons and profile.reasoning_summary else None
    schema = request.json_schema_format
    return present(
        model=request.model,
        instructions=request.system or None,
        input=[item for message in request.messages for item in _items(message)],
        # Without `strict: false`, this API makes every optional parameter required.
        tools=[{"type": "function", **function, "strict": False} for function in request.functions] or None,
        tool_choice={"type": "function", "name": choice.name} if isinstance(choice, NamedTool) else choice,
        temperature=settings.temperature,
        top_p=settings.top_p,
        max_output_tokens=settings.max_output_tokens,
        reasoning=present(effort=effort, summary=summary) or None,
        text=schema and {"format": {"type": "json_schema", **schema}},
        include=["reasoning.encrypted_content"] if profile.encrypted_reasoning else None,
        prompt_cache_key=request.cache_key,
        store=False,
        stream=True,
    )


def _items(message: Message) -> Iterator[JsonObject]:
    if isinstance(message, AssistantMessage):
        yield from _answer_items(message)
    elif isinstance(message, ToolMessage):
        output = input_content(message.content) if media_of(message.content) else text_of(message.content)
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": output}
    else:
        yield {"role": "user", "content": input_content(message.content)}


def input_content(content: Content) -> str | list[JsonObject]:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Part) -> JsonObject:
    if isinstance(part, ImagePart):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if isinstance(part, PdfPart):
        return {"type": "input_file", **part.openai_fields}
    return {"type": "input_text", "text": text_of([part])}


def _answer_items(message: AssistantMessage) -> list[JsonObject]:
    """The API refuses reasoning without the item after it, and that item's id without the reasoning."""
    items: list[JsonObject] = []
    reasoned = False
    for part in message.parts:
        data = part.provider_data or {}
        item_id = data.get("item_id") if reasoned else None
        if isinstance(part, ToolCallPart):
            call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
            items.append(present(type="function_call", id=item_id, **call))
        elif isinstance(part, ReasoningPart):
            if data.get("type") == "reasoning":
                items.append(_reasoning_item(part.text, data))
                reasoned = True
        elif part.text:
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            known = present(id=item_id, status=item_id and "completed", phase=data.get("phase"))
            items.append({"type": "message", "role": "assistant", "content": content, **known})
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items


def _reasoning_item(text: str, data: JsonObject) -> JsonObject:
    """The text is a summary of reasoning that is encrypted, or else an open model's reasoning itself."""
    item = present(type="reasoning", id=data.get("item_id"))
    if encrypted := data.get("encrypted_content"):
        summary = [{"type": "summary_text", "text": text}] if text else []
        return {**item, "summary": summary, "encrypted_content": encrypted}
    return {**item, "summary": [], "content": [{"type": "reasoning_text", "text": text}]}
