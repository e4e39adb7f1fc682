"""The table `[providers.NAME.prices.NAME]`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from turngate.protocol.usage import Usage
from turngate.settings.values import Number, Section

Amount = Annotated[Number, Field(ge=0, le=10**9)]


class Price(Section):
    """What a million tokens of the model with this id [cost](../guides/usage.md), in any one currency."""

    input: Amount = Field(description="Prompt tokens. Required")
    cached_input: Amount | None = Field(
        None, description="Prompt tokens that were read from the provider's cache. Unset, it is `input`"
    )
    cache_write: Amount | None = Field(
        None, description="Prompt tokens that were written to that cache. Unset, it is `input`"
    )
    output: Amount = Field(description="Completion tokens, which include reasoning. Required")

    def cost(self, usage: Usage) -> float:
        uncached = max(usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        millionths = (
            uncached * self.input
            + usage.cached_tokens * (self.input if self.cached_input is None else self.cached_input)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.completion_tokens * self.output
        )
        return round(millionths / 1_000_000, 12)


def _join_dotted_ids(prices: Any) -> Any:
    """Without quotes, TOML reads `prices.gpt-4.1` as a table `1` inside a table `gpt-4`."""
    if not isinstance(prices, dict):
        return prices
    joined = {}
    for model, table in prices.items():
        fields = table.items() if isinstance(table, dict) else ()
        inner = {f"{model}.{key}": value for key, value in fields if isinstance(value, dict)}
        own = {key: value for key, value in fields if not isinstance(value, dict)}
        if own or not inner:
            joined[model] = own or table
        joined |= _join_dotted_ids(inner)
    return joined


Prices = Annotated[dict[str, Price], BeforeValidator(_join_dotted_ids)]
