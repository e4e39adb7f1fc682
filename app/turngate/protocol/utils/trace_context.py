"""Running code inside a trace that a W3C `traceparent` names."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def in_trace(traceparent: str | None, tracestate: str = "") -> Iterator[None]:
    """If OpenTelemetry is installed, the spans that begin in the block are children of that span."""
    token = None
    if traceparent:
        with suppress(ImportError):
            from opentelemetry import context
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

            carrier = {"traceparent": traceparent, "tracestate": tracestate}
            token = context.attach(TraceContextTextMapPropagator().extract(carrier, context.get_current()))
    try:
        yield
    finally:
        if token:
            context.detach(token)
