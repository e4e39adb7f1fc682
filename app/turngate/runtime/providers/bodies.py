"""The exact body of a request. Nothing here does I/O, so the gateway can work out what a round sent."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from turngate.protocol.conversation.messages import AssistantMessage
from turngate.protocol.conversation.parts import TextPart, text_of
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.models.profiles import ModelProfile
from turngate.protocol.models.settings import ModelSettings, NamedTool
from turngate.runtime.providers.adaptations import adapted
from turngate.runtime.providers.apis.signed_reasoning import without_stale_reasoning
from turngate.runtime.providers.base import ECHO_API, CompletionRequest, Endpoint, PreparedRequest, api_module
from turngate.runtime.providers.provenance import chat_form
from turngate.runtime.providers.sanitize import with_call_ids, with_pdfs_as_text, without_earlier_images
from turngate.runtime.providers.schemas import strict_schema, tool_function

OUTPUT_INSTRUCTION = "Give your final answer as JSON that follows this JSON Schema, with no other text:"


def request_body(
    endpoint: Endpoint, request: CompletionRequest, adaptations: Sequence[str] = ()
) -> JsonObject:
    if endpoint.api == ECHO_API:
        return chat_form(endpoint, request)
    prepared = _prepare(endpoint, request, adapted(endpoint.profile, adaptations))
    return _merged(api_module(endpoint.api).body(prepared), endpoint.extra_body)


def is_prefilled(request: CompletionRequest, profile: ModelProfile) -> bool:
    """Whether the request ends with its cut answer, and so needs no note."""
    effort = request.settings.reasoning_effort
    reasons = effort != "none" if effort else profile.reasons_by_default
    allowed = profile.prefill == "always" or (profile.prefill == "without_reasoning" and not reasons)
    return bool(request.cut_answer) and allowed and not request.settings.forces_a_call


def _prepare(endpoint: Endpoint, request: CompletionRequest, profile: ModelProfile) -> PreparedRequest:
    system, *messages = without_stale_reasoning(endpoint, request, profile)
    if is_prefilled(request, profile):  # One that ends in white space is refused.
        messages[-2:] = [AssistantMessage([TextPart(request.cut_answer.rstrip())])]
    messages = with_pdfs_as_text(messages, native=profile.pdfs)
    if not profile.earlier_images:
        messages = without_earlier_images(messages)
    settings = _settings(endpoint, request.settings)
    functions = [tool_function(spec["function"], profile) for spec in request.tools]
    if not profile.tool_choice_by_name:
        # Such a server ignores a choice that it does not know, so the choice is made by what is offered.
        if isinstance(chosen := settings.tool_choice, NamedTool):
            functions = [function for function in functions if function["name"] == chosen.name]
            settings = replace(settings, tool_choice="required")
        elif chosen == "none":
            functions = []
    if not functions:
        settings = replace(settings, tool_choice=None)
    if endpoint.context_window:
        room = min(profile.default_output_tokens, max(endpoint.context_window // 4, 1))
        profile = replace(profile, default_output_tokens=room)

    may_call = bool(functions) and settings.tool_choice != "none"
    # An enforced format would make the model begin a cut answer again.
    enforced = None if request.cut_answer else request.output_schema
    output_format, schema = _output_format(enforced, profile, may_call)
    instructions = [text_of(system.content)]
    if request.output_schema is not None and output_format != "strict":
        instructions.append(f"{OUTPUT_INSTRUCTION}\n{encode(request.output_schema).decode()}")
    return PreparedRequest(
        model=endpoint.model,
        profile=profile,
        system="\n\n".join(filter(None, instructions)),
        messages=with_call_ids(messages, profile.call_id, unique=profile.unique_call_ids),
        functions=functions,
        settings=settings,
        output_format=output_format,
        output_schema=schema,
        cache_key=_cache_key(request) if profile.caching == "key" else None,
    )


def _settings(endpoint: Endpoint, given: ModelSettings) -> ModelSettings:
    """The provider's own `max_output_tokens` is both the default and the most that a request may ask for."""
    caps = [cap for cap in (given.max_output_tokens, endpoint.max_output_tokens) if cap]
    return replace(given, max_output_tokens=min(caps, default=None))


def _output_format(
    schema: JsonObject | None, profile: ModelProfile, may_call: bool
) -> tuple[Literal["strict", "schema", "object", "none"], JsonObject | None]:
    """Providers enforce only a schema whose root is an object."""
    if not schema or schema.get("type") != "object" or (may_call and not profile.output_format_with_tools):
        return "none", None
    if profile.output_format != "strict":
        return profile.output_format, schema
    strict = strict_schema(schema)
    return ("strict", strict) if strict else ("schema", schema)


def _cache_key(request: CompletionRequest) -> str:
    """Requests with one key go to the machine that holds their common beginning."""
    return hashlib.sha256(f"{request.session_id}/{request.run_id}".encode()).hexdigest()[:32]


def _merged(body: JsonObject, extra: JsonObject) -> JsonObject:
    """Add the provider's `extra_body`. Objects are merged, and what the request itself sets is kept."""
    result = dict(body)
    for key, value in extra.items():
        if isinstance(value, dict) and isinstance(body.get(key), dict):
            result[key] = _merged(body[key], value)
        else:
            result.setdefault(key, value)
    return result
