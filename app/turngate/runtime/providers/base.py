"""What a model is asked, where it is reached, and what the module of a provider API defines."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

import msgspec

from turngate.protocol.conversation.messages import Message
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.models.profiles import ModelProfile, model_profile
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.protocol.models.settings import ModelSettings

if TYPE_CHECKING:
    from turngate.runtime.providers.response import ResponseBuilder
    from turngate.runtime.providers.sse import EventReader

Backpressure = Callable[[], Awaitable[None]]
"""Awaited after each piece of a stream. It returns once the client has room for more."""

MAX_TOKEN_COUNT = 2**31 - 1
"""No request takes more. A larger count is a server's fault, and could overflow the store's sums."""

ECHO_API = "echo"
"""Stands for `demo/echo`, which needs no server."""


@dataclass(frozen=True)
class Endpoint:
    """One model, and all that is needed to reach it."""

    provider: str
    model: str
    api: str
    """A name in `PROVIDER_APIS`, or `ECHO_API`."""
    base_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_body: JsonObject = field(default_factory=dict, repr=False)
    max_output_tokens: int | None = None
    context_window: int | None = None
    stream_timeout: float = math.inf
    max_attempts: int = 1

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def profile(self) -> ModelProfile:
        return model_profile(self.provider, self.api, self.base_url, self.model)

    def url(self, path: str | None = None) -> str:
        """The address of `path`, such as `/models`. Without one, it is where the model is asked."""
        return PROVIDER_APIS[self.api].url(self.base_url, path)

    def request_headers(self) -> dict[str, str]:
        own = {name.lower(): value for name, value in self.headers.items()}
        return api_module(self.api).headers(self) | own


class CompletionRequest(msgspec.Struct, frozen=True):
    session_id: str
    messages: Sequence[Message]
    """The system prompt comes first."""
    tools: Sequence[JsonObject] = ()
    run_id: str | None = None
    settings: ModelSettings = ModelSettings()
    """A named `tool_choice` has the name under which the tool is in `tools`."""
    output_schema: JsonObject | None = None
    """The JSON Schema that the answer should follow. The caller checks that it does."""
    cut_answer: str = ""
    """The text to carry on from. The messages then end with it, and with a note that asks for the rest."""


class PreparedRequest(msgspec.Struct, frozen=True):
    """A request that has been fitted to one model's profile. An API's module only writes it as JSON."""

    model: str
    profile: ModelProfile
    system: str
    messages: Sequence[Message]
    functions: Sequence[JsonObject]
    """Each tool's `name`, `description` and `parameters`."""
    settings: ModelSettings
    output_format: Literal["strict", "schema", "object", "none"]
    output_schema: JsonObject | None
    cache_key: str | None

    @property
    def json_schema_format(self) -> JsonObject | None:
        """The output schema as both of OpenAI's APIs take it, if the server is to apply it."""
        if self.output_format not in ("strict", "schema"):
            return None
        return {"name": "output", "schema": self.output_schema, "strict": self.output_format == "strict"}


class ApiModule(Protocol):
    Reader: Callable[["ResponseBuilder"], "EventReader[Any]"]

    def headers(self, endpoint: Endpoint) -> dict[str, str]: ...

    def body(self, request: PreparedRequest) -> JsonObject: ...


def api_module(name: str) -> ApiModule:
    """The module for a name in `PROVIDER_APIS`."""
    return cast("ApiModule", import_module(f"turngate.runtime.providers.apis.{name}"))


def present(**fields: Any) -> JsonObject:
    """The fields that have a value. Some servers refuse a null."""
    return {name: value for name, value in fields.items() if value is not None}


def count(usage: Any, *paths: str) -> int | None:
    """The first token count at one of these dotted paths. Providers also put other things in their place."""
    for path in paths:
        value = usage
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if type(value) in (int, float) and 0 <= value <= MAX_TOKEN_COUNT:
            return int(value)
    return None
