"""Token counts of one agent's rounds: as the provider reports them, or else estimated."""

from typing import Any

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.token_estimate import estimate_tokens
from turngate.protocol.usage import Usage
from turngate.sessions.machine.records import OpenTurn

DELTA_OVERHEAD = len(b'{"type":"token","text":""}')
_LARGEST_COUNT = 2**31


def reported_usage(usage: Any) -> Usage:
    """Read Jan's usage object, in which any count may be null."""
    prompt, completion = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    total = _count(usage, "total_tokens") or prompt + completion
    parts = (_count(usage, f"{kind}_tokens") for kind in ("cached", "reasoning", "cache_write"))
    return Usage(prompt, completion, total, *parts)


def request_tokens(provenance: JsonObject) -> int:
    """Estimate a model request from its `request_provenance` event."""
    images = provenance["images"] if isinstance(provenance.get("images"), list) else []
    text_bytes = _count(provenance, "body_bytes") - sum(_count(image, "bytes") * 4 // 3 for image in images)
    return estimate_tokens(text_bytes, len(images))


def _count(fields: Any, key: str) -> int:
    value = fields.get(key) if isinstance(fields, dict) else None
    return min(value, _LARGEST_COUNT) if isinstance(value, int) and value > 0 else 0


class Meter:
    """The size of the round under way, kept in case the provider reports nothing for it."""

    __slots__ = ("answer_bytes", "fallback", "prompt_tokens")

    def __init__(self) -> None:
        self.prompt_tokens = self.answer_bytes = 0
        self.fallback: str | None = None
        """The round's model, unless that is the session's own."""

    def take(self, *, failed: bool = False) -> Usage:
        """Estimate this round, and start the next. A request that `failed` before any answer is free."""
        completion = estimate_tokens(self.answer_bytes)
        prompt = 0 if failed and not completion else self.prompt_tokens
        self.prompt_tokens = self.answer_bytes = 0
        return Usage(prompt, completion, prompt + completion)

    def charge(self, turn: OpenTurn, reported: Usage | None = None, *, failed: bool = False) -> None:
        """Add this round to the turn, as reported or else as estimated, and start the next."""
        estimate = self.take(failed=failed)
        used = reported or estimate
        if reported:
            turn.usage += used
        else:
            turn.estimate += used
        if self.fallback and used.total_tokens:
            turn.fallback_tokens[self.fallback] = turn.fallback_tokens.get(self.fallback, Usage()) + used


def tokens_by_model(turn: OpenTurn, own_model: str) -> dict[str, Usage]:
    """The session's own model is left out if fallback models gave every round."""
    own = turn.usage + turn.estimate - sum(turn.fallback_tokens.values(), Usage())
    return ({own_model: own} if own.total_tokens or not turn.fallback_tokens else {}) | turn.fallback_tokens
