"""Token counts of one agent's rounds: as the provider reports them, or else estimated."""

from typing import Any

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.usage import Usage

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1600
"""Providers scale an image down, so its cost does not grow with the size of its file."""
DELTA_OVERHEAD = len(b'{"type":"token","text":""}')
_LARGEST_COUNT = 2**31


def reported_usage(usage: Any) -> Usage:
    """Read Jan's usage object, in which any count may be null."""
    prompt, completion = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    total = _count(usage, "total_tokens") or prompt + completion
    return Usage(prompt, completion, total, _count(usage, "cached_tokens"))


def request_tokens(provenance: JsonObject) -> int:
    """Estimate a model request from its `request_provenance` event."""
    images = provenance["images"] if isinstance(provenance.get("images"), list) else []
    text_bytes = _count(provenance, "body_bytes") - sum(_count(image, "bytes") * 4 // 3 for image in images)
    return max(text_bytes, 0) // BYTES_PER_TOKEN + len(images) * TOKENS_PER_IMAGE


def _count(fields: Any, key: str) -> int:
    value = fields.get(key) if isinstance(fields, dict) else None
    return min(value, _LARGEST_COUNT) if isinstance(value, int) and value > 0 else 0


class Meter:
    """The size of the round under way, kept in case the provider reports nothing for it."""

    __slots__ = ("answer_bytes", "prompt_tokens")

    def __init__(self) -> None:
        self.prompt_tokens = self.answer_bytes = 0

    def take(self, *, failed: bool = False) -> Usage:
        """Estimate this round, and start the next. A request that `failed` before any answer is free."""
        completion = max(-(-self.answer_bytes // BYTES_PER_TOKEN), 0)
        prompt = 0 if failed and not completion else self.prompt_tokens
        self.prompt_tokens = self.answer_bytes = 0
        return Usage(prompt, completion, prompt + completion)
