"""Requests for OpenAI's chat completions, as OpenAI and the many servers that resemble it take them."""

from collections.abc import Sequence

from turngate.protocol.conversation.chat_form import standard_fields
from turngate.protocol.conversation.messages import AssistantMessage, Message, ToolMessage, UserMessage
from turngate.protocol.conversation.parts import Part, PdfPart, TextPart, as_parts, media_of, text_of
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.profiles import ModelProfile
from turngate.protocol.models.settings import NamedTool
from turngate.runtime.providers.apis.openai_stream import Reader
from turngate.runtime.providers.base import Endpoint, PreparedRequest, present

__all__ = ["Reader", "body", "headers"]

_PROVIDER_FIELDS = ("extra_content", "reasoning_details")
"""The provider data that goes back on a message or a call: Gemini's and OpenRouter's signed reasoning."""
_UNSIGNED_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini's manual says to send with a call that another model made."""
_NO_REPLY = AssistantMessage([TextPart("(no reply)")])


def headers(endpoint: Endpoint) -> dict[str, str]:
    if not endpoint.api_key:
        return {}
    azure = {"api-key": endpoint.api_key} if "?api-version=" in endpoint.base_url else {}
    return {"authorization": f"Bearer {endpoint.api_key}", **azure}


def body(request: PreparedRequest) -> JsonObject:
    profile, settings = request.profile, request.settings
    messages = _in_accepted_order(_with_images_after_results(request.messages), profile)
    effort, choice = settings.reasoning_effort, settings.tool_choice
    if request.functions and profile.tools_need_effort_none:
        effort = effort or "none"
    switched_off = effort == "none" and profile.thinking_switch
    named = {"type": "function", "function": {"name": choice.name}} if isinstance(choice, NamedTool) else None
    return present(
        model=request.model,
        messages=[{"role": "system", "content": request.system}, *(_message(m, profile) for m in messages)],
        tools=[{"type": "function", "function": function} for function in request.functions] or None,
        tool_choice=named or choice,
        temperature=settings.temperature,
        top_p=settings.top_p,
        **{profile.max_tokens_field: settings.max_output_tokens},
        reasoning_effort=None if switched_off else effort,
        thinking={"type": "disabled"} if switched_off else None,
        response_format=_response_format(request),
        prompt_cache_key=request.cache_key,
        cache_control={"type": "ephemeral"} if profile.caching == "breakpoints" else None,
        stream=True,
        stream_options={"include_usage": True} if profile.stream_options else None,
    )


def _response_format(request: PreparedRequest) -> JsonObject | None:
    if schema := request.json_schema_format:
        return {"type": "json_schema", "json_schema": schema}
    return {"type": "json_object"} if request.output_format == "object" else None


def _message(message: Message, profile: ModelProfile) -> JsonObject:
    fields = standard_fields(message)
    if not isinstance(message, AssistantMessage):
        for index, part in enumerate(as_parts(message.content)):
            if isinstance(part, PdfPart):
                fields["content"][index] = {"type": "file", "file": part.openai_fields}
        return fields
    # Kimi takes an empty string for a missing field.
    reasoning = fields.pop("reasoning_content", " " if profile.reasoning_required else None)
    if reasoning and profile.reasoning_field:
        fields[profile.reasoning_field] = reasoning
    calls = fields.get("tool_calls", [])
    if profile.extra_content:
        kept = [message.provider_data, *(call.provider_data for call in message.tool_calls)]
        for target, data in zip([fields, *calls], kept, strict=True):
            target |= {key: data[key] for key in _PROVIDER_FIELDS if data and key in data}
    if calls and profile.call_signature_required:
        calls[0].setdefault("extra_content", _UNSIGNED_CALL)
    return fields


def _with_images_after_results(messages: Sequence[Message]) -> list[Message]:
    """Tool messages take only text, so their images and PDFs follow the round's last result as a user's."""
    result: list[Message] = []
    images: list[Part] = []
    for message in messages:
        if images and not isinstance(message, ToolMessage):
            result.append(UserMessage(images))
            images = []
        if isinstance(message, ToolMessage) and isinstance(message.content, list):
            if found := media_of(message.content):
                images += [TextPart(f"From tool call {message.tool_call_id}:"), *found]
            parts: list[Part] = [
                TextPart(f"(file: {p.filename})") if isinstance(p, PdfPart) else p for p in message.content
            ]
            message = ToolMessage(message.tool_call_id, text_of(parts))
        result.append(message)
    return [*result, UserMessage(images)] if images else result


def _in_accepted_order(messages: Sequence[Message], profile: ModelProfile) -> list[Message]:
    """A steer, a stop or a failed turn leaves a user message where some chat templates want an answer."""
    result: list[Message] = []
    for message in messages:
        if result and isinstance(message, UserMessage):
            if isinstance(result[-1], UserMessage) and not profile.user_after_user:
                message = UserMessage(as_parts(result.pop().content) + as_parts(message.content))
            elif isinstance(result[-1], ToolMessage) and not profile.user_after_tool:
                result.append(_NO_REPLY)
        result.append(message)
    return result
