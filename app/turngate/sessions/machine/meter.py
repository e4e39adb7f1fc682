"""Token counts of one agent's rounds: as the provider reports them, or else estimated."""

from typing import Any

from turngate.protocol.usage import Usage

_BYTES_PER_TOKEN = 4
_LARGEST_COUNT = 2**31
DELTA_OVERHEAD = len(b'{"type":"token","text":""}')


def reported(usage: Any) -> Usage:
    """Jan's usage object, in which any count may be null."""

    def count(key: str) -> int:
        value = usage.get(key) if isinstance(usage, dict) else None
        return min(value, _LARGEST_COUNT) if isinstance(value, int) and value > 0 else 0

    prompt, completion = count("prompt_tokens"), count("completion_tokens")
    return Usage(prompt, completion, count("total_tokens") or prompt + completion, count("cached_tokens"))


class Meter:
    """The size of the round under way, kept in case the provider reports nothing for it."""

    __slots__ = ("answer_bytes", "request_bytes")

    def __init__(self) -> None:
        self.request_bytes = 0
        self.answer_bytes = 0

    def take(self) -> Usage:
        """The estimate for this round, which starts the next. A request with no answer counts for nothing."""
        prompt, answer = self.request_bytes, self.answer_bytes
        self.request_bytes = self.answer_bytes = 0
        if answer <= 0:
            return Usage()
        prompt, completion = prompt // _BYTES_PER_TOKEN, -(-answer // _BYTES_PER_TOKEN)
        return Usage(prompt, completion, prompt + completion)
