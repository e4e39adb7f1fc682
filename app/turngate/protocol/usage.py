"""Token counts."""

import operator

import msgspec
from msgspec.structs import astuple


class Usage(msgspec.Struct, frozen=True, rename="camel"):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    """A part of `completion_tokens`, as `cached_tokens` and `cache_write_tokens` are of `prompt_tokens`."""
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.sub, astuple(self), astuple(other)))
