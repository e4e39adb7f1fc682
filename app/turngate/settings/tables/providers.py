"""The tables `[providers.NAME]`."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SecretStr, model_validator

from turngate.protocol.models.provider_apis import ApiName
from turngate.protocol.models.provider_config import DEFAULT_MAX_ATTEMPTS
from turngate.protocol.utils.redact import secrets_of
from turngate.settings.addresses import ProviderUrl
from turngate.settings.tables.prices import Prices
from turngate.settings.values import (
    HEADER_NAME,
    AnyCase,
    BlankIsUnset,
    Count,
    Duration,
    Key,
    Listed,
    OptionalText,
    Section,
    Table,
    Text,
    check_json,
    refuse_placeholder,
)

_TRANSPORT_HEADERS = ("connection", "content-length", "content-type", "host", "transfer-encoding")
_REQUEST_FIELDS = ("input", "instructions", "messages", "model", "stream", "system", "tools")


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    values = {name.strip(): value.get_secret_value().strip() for name, value in headers.items()}
    for name, value in values.items():
        if not HEADER_NAME.fullmatch(name):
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
    check_json(body)
    return body


class Provider(Section):
    """A server that runs models. The gateway hands it to every runtime, and contacts it only for a turn."""

    api: Annotated[ApiName, AnyCase] = Field(
        "openai",
        description="The API that it speaks: `openai` (chat completions), `responses` (OpenAI's Responses) "
        "or `anthropic`. A [known provider](#known-providers) has its own default",
    )
    base_url: ProviderUrl = Field(
        "",
        description="Its address, up to the version, as in `http://127.0.0.1:8080/v1`. Required unless it is "
        "a [known provider](#known-providers)",
    )
    api_key: Annotated[Key | None, BlankIsUnset] = Field(None, description="The key that it takes")
    api_key_env: OptionalText = Field(
        None, description="The name of the variable that holds the key, read when `api_key` is unset"
    )
    headers: Annotated[dict[str, SecretStr], Table, AfterValidator(_headers)] = Field(
        {}, description="HTTP headers to add to each request. They are as secret as a key. Not for Oda"
    )
    extra_body: Annotated[dict[str, Any], Table, AfterValidator(_extra_body)] = Field(
        {}, description="Fields to add to each request, such as `service_tier`. Not for Jan or Oda"
    )
    models: Annotated[list[Text], Listed] = Field(
        [],
        description="The model ids that users may pick, besides the default model and those of presets. "
        "The operator may name any",
    )
    prices: Prices = Field({})
    max_output_tokens: Count | None = Field(None, description="The most tokens in one reply. Not for Jan")
    stream_timeout: Duration = Field(
        120, description="The seconds for which a model may stay silent before its request fails. Not for Jan"
    )
    max_attempts: Count = Field(
        DEFAULT_MAX_ATTEMPTS,
        description="How many times a model request is tried. Ten take about a minute. Not for Jan",
    )
    context_window: Count | None = Field(
        None,
        description="How many tokens its models can read. With it, a long conversation is summarised before "
        "the provider refuses it. Unset, llama.cpp, vLLM and Ollama are asked. Not for Jan",
    )

    @model_validator(mode="before")
    @classmethod
    def _api_of_pasted_address(cls, given: Any) -> Any:
        address = str(given.get("base_url")) if isinstance(given, dict) else ""
        pasted = address.strip().partition("?")[0].rstrip("/").endswith("/responses")
        return {"api": "responses", **given} if pasted else given

    def unsupported(self, keys: set[str]) -> list[str]:
        """What Jan or Oda would ignore: those of `keys` that are set, and a query in `base_url`."""
        ignored = list(self.model_dump(include=keys, exclude_defaults=True))
        if "?" in self.base_url:
            ignored.append("base_url with ?api-version (use the address that ends in /openai/v1)")
        return ignored

    def key_value(self) -> str | None:
        return self.api_key.get_secret_value() if self.api_key else None

    def header_values(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def secrets(self) -> list[str]:
        """What no log and no error may show."""
        return secrets_of(self.key_value(), self.header_values().values())
