"""Hashes that identify a provider request without showing its content."""

import hashlib
from collections.abc import Iterator, Sequence

import msgspec

from turngate.protocol.conversation.chat_form import standard_fields
from turngate.protocol.conversation.messages import Message, ToolMessage
from turngate.protocol.conversation.parts import images_of
from turngate.protocol.events import ImageDigest, RequestProvenance
from turngate.protocol.jsonio import JsonObject, encode_sorted
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.runtime.providers.base import CompletionRequest, Endpoint, present
from turngate.runtime.providers.body_chunks import body_chunks
from turngate.runtime.providers.media import MediaNames
from turngate.runtime.providers.sanitize import with_pdfs_as_text


def chat_form(endpoint: Endpoint, request: CompletionRequest) -> JsonObject:
    """The request as a plain chat completion, before it is adapted to an API or a server."""
    settings = request.settings
    return present(
        model=endpoint.model,
        messages=[standard_fields(message) for message in with_pdfs_as_text(request.messages, native=False)],
        tools=request.tools or None,
        tool_choice=msgspec.to_builtins(settings.tool_choice),
        temperature=settings.temperature,
        top_p=settings.top_p,
        max_tokens=settings.max_output_tokens or endpoint.max_output_tokens,
        reasoning_effort=settings.reasoning_effort,
        output_schema=request.output_schema,
    )


async def provenance(endpoint: Endpoint, request: CompletionRequest) -> RequestProvenance:
    """In `request_sha256`, an image counts by its own hash."""
    form, names = chat_form(endpoint, request), MediaNames(request.messages)
    sha256, size = hashlib.sha256(), 0
    async for chunk in body_chunks(form | {"messages": names.shorten(form["messages"])}, sort=True):
        sha256.update(chunk)
        size += len(chunk)
    api = PROVIDER_APIS.get(endpoint.api)
    return RequestProvenance(
        session_id=request.session_id,
        run_id=request.run_id,
        provider=endpoint.provider,
        model=endpoint.model,
        api_type=api.jan_name if api else None,
        request_sha256=sha256.hexdigest(),
        body_bytes=size + names.removed,
        tools_sha256=hashlib.sha256(encode_sorted(request.tools)).hexdigest() if request.tools else None,
        images=list(_images(request.messages)) or None,
    )


def _images(messages: Sequence[Message]) -> Iterator[ImageDigest]:
    for message in messages:
        call_id = message.tool_call_id if isinstance(message, ToolMessage) else None
        for image in images_of(message.content):
            yield ImageDigest(image.digest.sha256, image.media_type, image.digest.size, call_id)
