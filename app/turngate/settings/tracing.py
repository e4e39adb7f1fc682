"""What OpenTelemetry's standard variables ask for. Its SDK reads the rest of them."""

import importlib
import os

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")


def _first(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in names)), "")


def wants_traces() -> bool:
    exporters = _first("OTEL_TRACES_EXPORTER")
    asked = "otlp" in exporters if exporters else bool(_first(*_ENDPOINTS))
    return asked and _first("OTEL_SDK_DISABLED") != "true"


def wants_text() -> bool:
    asked = _first("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return asked in ("true", "span_only", "span_and_event")


def tracing_obstacle() -> str | None:
    """Why no traces can be sent. It does not stop start-up, as a platform may set these for every app."""
    if _first(*_PROTOCOLS) not in ("", "http/protobuf"):
        return "traces need OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, which collectors take on port 4318"
    if not (_first(*_ENDPOINTS) or "http://").startswith(("http://", "https://")):
        return "traces need an OTEL_EXPORTER_OTLP_ENDPOINT that starts with http:// or https://"
    try:
        importlib.import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter")
    except ImportError:
        return "traces need the `otel` extra; in Turngate's folder, run: pip install '.[otel]'"
    return None
