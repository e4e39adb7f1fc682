"""The gateway's own tracer. The process's global one is left to an application that mounts the gateway."""

import asyncio
from collections.abc import Mapping

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turngate.settings.tracing import wants_text
from turngate.version import __version__

SpanAttributes = Mapping[str, str | int | float | bool | list[str] | None]
"""An attribute whose value is None is left out."""
W3C = TraceContextTextMapPropagator()


class _Ids(RandomIdGenerator):
    """Makes random ids, unless the next span has to take those of the `given` one."""

    given: Span | None = None

    def generate_trace_id(self) -> int:
        return self.given.get_span_context().trace_id if self.given else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.given.get_span_context().span_id if self.given else super().generate_span_id()


class Tracer:
    def __init__(self) -> None:
        self.with_text = wants_text()
        self._ids = _Ids()
        ours = Resource.create({SERVICE_NAME: "turngate", SERVICE_VERSION: __version__})
        resource = ours.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        # It exports from a thread, and drops spans when its queue is full.
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("turngate", __version__)

    def start(
        self,
        operation: str,
        subject: str | None,
        parent: Context,
        at: float,
        attributes: SpanAttributes,
        *,
        same_as: str | None = None,
    ) -> Span:
        """`same_as` is the `traceparent` of a span that another process began and did not end."""
        self._ids.given = get_current_span(W3C.extract({"traceparent": same_as})) if same_as else None
        return self._tracer.start_span(
            f"{operation} {subject}" if subject else operation,
            parent,
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            _present({"gen_ai.operation.name": operation, **attributes}),
            start_time=_nanoseconds(at),
        )

    async def close(self) -> None:
        """Send what is left, for at most `OTEL_EXPORTER_OTLP_TIMEOUT` for each batch and 30 s in all."""
        await asyncio.to_thread(self._provider.shutdown)


def end(
    span: Span, at: float, attributes: SpanAttributes, error: str | None, detail: str | None = None
) -> None:
    """`error` is the kind of failure, if there was one."""
    span.set_attributes(_present({**attributes, "error.type": error}))
    if error:
        span.set_status(StatusCode.ERROR, detail)
    span.end(_nanoseconds(at))


def traceparent_of(span: Span) -> str | None:
    carrier: dict[str, str] = {}
    W3C.inject(carrier, set_span_in_context(span))
    return carrier.get("traceparent")


def _present(attributes: SpanAttributes) -> dict[str, str | int | float | bool | list[str]]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
