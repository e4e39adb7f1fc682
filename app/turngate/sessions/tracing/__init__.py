"""OpenTelemetry traces of turns. Nothing here is imported while tracing is off."""
