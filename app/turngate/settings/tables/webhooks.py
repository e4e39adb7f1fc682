"""The `[[webhooks]]` tables."""

import base64
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from turngate.settings.addresses import SecretUrl
from turngate.settings.values import AnyCase, Key, Listed, Section

WebhookType = Literal[
    "turn.completed", "turn.rated", "approval.requested", "approval.resolved", "session.deleted"
]
MIN_SECRET_BYTES = 24


def _secret(secret: SecretStr) -> SecretStr:
    """Receivers' libraries decode it in different ways unless it is strict base64."""
    encoded = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/]+", encoded) and len(encoded) % 4 != 1
    if not is_base64 or len(base64.b64decode(encoded + "==")) < MIN_SECRET_BYTES:
        raise ValueError(
            f"must be whsec_ and at least {MIN_SECRET_BYTES} bytes in base64; "
            'make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return secret


class Webhook(Section):
    """A receiver of [webhooks](../guides/webhooks.md). Repeat the table for each one.

    `TURNGATE_WEBHOOKS__<KEY>` sets a key in all of them, or defines one if the file has none.
    """

    url: SecretUrl = Field(description="Where they are posted. Each receiver needs an address of its own")
    secret: Annotated[Key, AfterValidator(_secret)] = Field(
        description="The key that signs them: `whsec_` and at least 24 bytes in base64"
    )
    events: Annotated[list[Annotated[WebhookType, AnyCase]], Field(min_length=1), Listed] = Field(
        list(get_args(WebhookType)), description="The types that it is sent"
    )


def _as_tables(value: Any) -> Any:
    """Variables give one table, and so does `[webhooks]` in single brackets."""
    tables = [value] if isinstance(value, dict) else value
    if not isinstance(tables, list) or not all(isinstance(table, dict | Webhook) for table in tables):
        raise ValueError("must be tables: write [[webhooks]] above the url and secret of each receiver")
    return tables


def _distinct(webhooks: list[Webhook]) -> list[Webhook]:
    if len({webhook.url for webhook in webhooks}) < len(webhooks):
        raise ValueError("two have the same url; list all of its events in one")
    return webhooks


Webhooks = Annotated[list[Webhook], BeforeValidator(_as_tables), AfterValidator(_distinct)]
