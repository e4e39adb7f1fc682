"""The exact body of a request. Nothing here does I/O, so the gateway can work out what a round sent."""

from collections.abc import Sequence

from turngate.protocol.jsonio import JsonObject
from turngate.runtime.providers.base import ECHO_API, Endpoint, ModelRequest
from turngate.runtime.providers.client import api_module
from turngate.runtime.providers.openai import chat_body


def request_body(endpoint: Endpoint, request: ModelRequest, adaptations: Sequence[str] = ()) -> JsonObject:
    """`adaptations` are those of `ResponseBuilder.adaptations`."""
    if endpoint.api == ECHO_API:
        return chat_body(endpoint, request)
    return api_module(endpoint.api).body(endpoint, request, frozenset(adaptations))
