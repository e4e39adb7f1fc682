"""Hashes that identify a provider request without showing its content."""

import base64
import hashlib
from collections.abc import Iterator, Sequence

import msgspec

from turngate.protocol.events import ImageDigest, RequestProvenance
from turngate.protocol.messages import Message, ToolMessage
from turngate.protocol.parts import images_of
from turngate.protocol.provider_apis import PROVIDER_APIS
from turngate.runtime.providers.base import Endpoint, ModelRequest
from turngate.runtime.providers.openai import chat_body

_canonical = msgspec.json.Encoder(order="sorted").encode


def provenance(endpoint: Endpoint, request: ModelRequest) -> RequestProvenance:
    """The record of `request` in chat form, before it is adapted to an API or a server."""
    body = _canonical(chat_body(endpoint, request))
    api = PROVIDER_APIS.get(endpoint.api)
    return RequestProvenance(
        session_id=request.session_id,
        run_id=request.run_id,
        provider=endpoint.provider,
        model=endpoint.model,
        api_type=api.jan_name if api else None,
        request_sha256=_sha256(body),
        body_bytes=len(body),
        tools_sha256=_sha256(_canonical(request.tools)) if request.tools else None,
        images=list(_images(request.messages)) or None,
    )


def _images(messages: Sequence[Message]) -> Iterator[ImageDigest]:
    for message in messages:
        call_id = message.tool_call_id if isinstance(message, ToolMessage) else None
        for image in images_of(message.content):
            data = base64.b64decode(image.base64)
            yield ImageDigest(_sha256(data), image.media_type, len(data), call_id)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
