"""Reasoning that a provider signed or encrypted. It is only valid for the request that it answered.

Each such part records its origin, so that a stale one is left out before a provider can refuse it.
"""

import hashlib
from collections.abc import Iterator

from msgspec.structs import replace

from turngate.protocol.conversation.chat_form import standard_fields
from turngate.protocol.conversation.messages import AssistantMessage, AssistantPart, Message, ReasoningPart
from turngate.protocol.jsonio import JsonObject, encode_sorted
from turngate.protocol.models.profiles import ModelProfile
from turngate.runtime.providers.base import CompletionRequest, Endpoint
from turngate.runtime.providers.media import MediaNames


def origin(endpoint: Endpoint, request: CompletionRequest) -> JsonObject:
    """What to add to the provider data of the reasoning that answers `request`."""
    *_, prefix = _prefix_hashes(request)
    return {"model": endpoint.name, "prefix": prefix}


def without_stale_reasoning(
    endpoint: Endpoint, request: CompletionRequest, profile: ModelProfile
) -> list[Message]:
    rule = profile.signed_reasoning
    if rule == "all":
        return list(request.messages)
    prefixes = _prefix_hashes(request)
    result = []
    for message in request.messages:
        wanted = {"model": endpoint.name} | ({"prefix": next(prefixes)} if rule == "same_prefix" else {})
        if isinstance(message, AssistantMessage):
            parts = [part for part in message.parts if _may_go_back(part, None if rule == "none" else wanted)]
            message = replace(message, parts=parts)
        result.append(message)
    return result


def _may_go_back(part: AssistantPart, wanted: JsonObject | None) -> bool:
    if not isinstance(part, ReasoningPart) or not part.provider_data:
        return True
    return wanted is not None and all(part.provider_data.get(key) == wanted[key] for key in wanted)


def _prefix_hashes(request: CompletionRequest) -> Iterator[str]:
    """A hash of all that comes before each message, and last of the whole request."""
    state = hashlib.sha256(encode_sorted([request.tools, request.output_schema]))
    names = MediaNames(request.messages)
    for message in request.messages:
        yield state.hexdigest()[:16]
        state.update(encode_sorted(names.shorten(standard_fields(message))))
    yield state.hexdigest()[:16]
