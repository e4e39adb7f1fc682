"""Hashes that identify a provider request without showing its content."""

import base64
import hashlib
from collections.abc import Iterator, Sequence

import msgspec

from turngate.protocol.content import Message
from turngate.protocol.events import ImageDigest, RequestProvenance
from turngate.runtime.providers.base import Endpoint, ModelRequest, split_image

_canonical = msgspec.json.Encoder(order="sorted").encode


def provenance(endpoint: Endpoint, request: ModelRequest) -> RequestProvenance:
    """The record of `request` in chat form, before an API's adapter touches it."""
    body = _canonical(request.chat_body(endpoint))
    return RequestProvenance(
        session_id=request.session_id,
        run_id=request.run_id,
        provider=endpoint.provider,
        model=endpoint.model,
        api_type="anthropic" if endpoint.api == "anthropic" else None,
        request_sha256=_sha256(body),
        body_bytes=len(body),
        tools_sha256=_sha256(_canonical(request.tools)) if request.tools else None,
        images=list(_images(request.messages)) or None,
    )


def _images(messages: Sequence[Message]) -> Iterator[ImageDigest]:
    for message in messages:
        for part in message["content"] if isinstance(message["content"], list) else ():
            if part["type"] == "image_url":
                media_type, payload = split_image(part)
                data = base64.b64decode(payload)
                yield ImageDigest(_sha256(data), media_type, len(data), message.get("tool_call_id"))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
