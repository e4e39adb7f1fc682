"""What one MCP server may cost the gateway. docs/guides/mcp.md lists these for operators."""

import time
from collections.abc import Callable

from turngate.protocol.limits import MAX_JSON_VALUES

MAX_RESPONSE_BYTES = 8 * 1024 * 1024
"""One message from a server. The largest image that a model takes fits, in base64."""
MAX_RESULT_CHARACTERS = 100_000
"""The text of one result. It stays in the conversation, so more could fill the model's context for good."""

MAX_LIST_PAGES = 100
MAX_LISTED_TOOLS = 10_000
MAX_DECLARATION_BYTES = 64 * 1024

MAX_CONNECTIONS = 512
"""To one server. There is one for each different set of headers."""

OUTPUT_WINDOW = 10.0
MAX_LINES_PER_WINDOW = 10_000
MAX_BYTES_PER_WINDOW = 32 * MAX_RESPONSE_BYTES
MAX_VALUES_PER_WINDOW = 20 * MAX_JSON_VALUES
"""Decoding takes its time by the value, not by the byte."""
LINES_PER_REQUEST = 50


class OutputMeter:
    """Notices a server that floods a connection. Each request of ours allows it an answer besides."""

    def __init__(self, on_flood: Callable[[str], None]) -> None:
        self._on_flood = on_flood
        self._window_end = 0.0
        self._lines = self._bytes = self._values = 0

    def request_sent(self) -> None:
        self.admit(0, -LINES_PER_REQUEST, -MAX_JSON_VALUES)

    def admit_values(self, message: bytes) -> bool:
        """Commas are a quick estimate. A message with more values than the limit is never decoded."""
        return self.admit(0, 0, min(message.count(b","), MAX_JSON_VALUES))

    def admit(self, size: int, lines: int, values: int = 0) -> bool:
        """Count some output, and return whether it is within the limits."""
        if (now := time.monotonic()) > self._window_end:
            self._window_end, self._lines, self._bytes, self._values = now + OUTPUT_WINDOW, 0, 0, 0
        self._lines += lines
        self._bytes += size
        self._values += values
        for count, limit, unit in (
            (self._lines, MAX_LINES_PER_WINDOW, "lines"),
            (self._bytes, MAX_BYTES_PER_WINDOW, "bytes"),
            (self._values, MAX_VALUES_PER_WINDOW, "JSON values"),
        ):
            if count > limit:
                self._on_flood(f"it sent more than {limit} {unit} in {OUTPUT_WINDOW:g} seconds")
                return False
        return True
