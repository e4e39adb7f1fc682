"""A provider's headers and extra body as people type them."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SecretStr

from turngate.settings.values import refuse_placeholder

_TRANSPORT_HEADERS = ("connection", "content-length", "content-type", "host", "transfer-encoding")
_REQUEST_FIELDS = ("input", "instructions", "messages", "model", "stream", "system", "tools")


def _table(value: Any) -> Any:
    """A variable gives a table as JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise ValueError('must be a table, or a JSON object such as {"name": "value"}') from None


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    values = {name.strip(): value.get_secret_value().strip() for name, value in headers.items()}
    for name, value in values.items():
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError("a header's name is letters, digits and '-', with no colon or space")
        if name.lower() in _TRANSPORT_HEADERS:
            raise ValueError(f"cannot set {name}, which belongs to the request itself")
        if not re.fullmatch(r"[ -~]+", value):
            raise ValueError(f"the value of {name} must be ASCII characters on one line")
        refuse_placeholder(value)
    return {name: SecretStr(value) for name, value in values.items()}


def _extra_body(body: dict[str, Any]) -> dict[str, Any]:
    if taken := [name for name in _REQUEST_FIELDS if name in body]:
        raise ValueError(f"cannot set {', '.join(taken)}, which each request sets itself")
    try:
        json.dumps(body, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("holds a date, nan or inf, which JSON cannot carry; quote it") from None
    return body


ProviderHeaders = Annotated[dict[str, SecretStr], BeforeValidator(_table), AfterValidator(_headers)]
ExtraBody = Annotated[dict[str, Any], BeforeValidator(_table), AfterValidator(_extra_body)]
