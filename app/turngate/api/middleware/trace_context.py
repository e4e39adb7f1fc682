"""Puts a request inside its caller's trace. It is added only while tracing is on."""

from opentelemetry.trace import get_current_span
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from turngate.api.middleware.base import RequestMiddleware
from turngate.protocol.utils.trace_context import in_trace


class TraceContextMiddleware(RequestMiddleware):
    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        # An application that mounts the gateway may have begun a span for this request.
        traceparent = None if get_current_span().is_recording() else headers.get("traceparent")
        with in_trace(traceparent, headers.get("tracestate", "")):
            await self.app(scope, receive, send)
