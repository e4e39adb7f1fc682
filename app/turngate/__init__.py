"""Turngate: an HTTP and WebSocket gateway that puts agent runtimes on the web."""

__version__ = "0.1.0"
