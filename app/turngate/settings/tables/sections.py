"""The tables `[providers.NAME]`, `[agents.NAME]` and `[auth]`."""

import json
import re
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import (
    AfterValidator,
    Field,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel, to_snake

from turngate.protocol.attributes import KEY, KEY_RULE, MAX_ATTRIBUTES
from turngate.protocol.errors import TurngateError
from turngate.protocol.models.provider_apis import ApiName
from turngate.protocol.models.provider_config import DEFAULT_MAX_ATTEMPTS
from turngate.protocol.models.settings import ModelSettings, ReasoningEffort
from turngate.protocol.schema import json_schema
from turngate.protocol.template import check_template
from turngate.protocol.tools import Tool, check_tools
from turngate.protocol.utils.redact import secrets_of
from turngate.settings.addresses import HostName, JwksUrl, Origin, ProviderUrl
from turngate.settings.provider_values import ExtraBody, ProviderHeaders
from turngate.settings.tables.prices import Prices
from turngate.settings.toolset_kinds import TOOLSET_KINDS, source_name
from turngate.settings.values import (
    AnyCase,
    BlankIsUnset,
    Count,
    Duration,
    Key,
    Listed,
    Number,
    OperatorKeys,
    OptionalText,
    Section,
    Text,
)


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
    headers: ProviderHeaders = Field(
        {}, description="HTTP headers to add to each request. They are as secret as a key. Not for Oda"
    )
    extra_body: ExtraBody = Field(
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
        """Those of `keys` that are set, for a runtime that cannot apply them or add a path before a query."""
        query = ["base_url with ?api-version (use the address that ends in /openai/v1)"]
        return [
            *self.model_dump(include=keys, exclude_defaults=True),
            *(query if "?" in self.base_url else ()),
        ]

    def header_values(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def secrets(self) -> list[str]:
        """What no log and no error may show."""
        return secrets_of(
            self.api_key.get_secret_value() if self.api_key else None, self.header_values().values()
        )


class AgentModelSettings(Section):
    """How a preset's model is asked to answer. A session and a turn may override each of these."""

    temperature: Number | None = Field(None, description="From 0 to 2")
    top_p: Number | None = Field(None, description="Over 0, and at most 1")
    max_output_tokens: Count | None = Field(None, description="The most tokens in one answer")
    reasoning_effort: Annotated[ReasoningEffort | None, AnyCase] = Field(
        None, description="How long a reasoning model thinks"
    )
    tool_choice: Annotated[Literal["auto", "none", "required"] | dict[str, str] | None, AnyCase] = Field(
        None, description='`auto`, `none`, `required` or `{ name = "TOOL" }`'
    )

    def as_struct(self) -> ModelSettings:
        given = {to_camel(name): value for name, value in self if value is not None}
        return msgspec.convert(given, ModelSettings)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        try:
            self.as_struct()
        except msgspec.ValidationError as error:
            raise ValueError(re.sub(r"`\$\.(\w+)", lambda key: f"`{to_snake(key[1])}", str(error))) from None
        return self


class Agent(Section):
    """A preset: the settings of a session that is created with `{"agent": "NAME"}`.

    The one named `default` applies when a session names none.
    """

    runtime: OptionalText = Field(None, description="The runtime's name. Unset, it is the default runtime")
    model: OptionalText = Field(None, description="The model. Unset, it is the default model")
    system_prompt: str | None = Field(None, description="The model's instructions, which users never see")
    prompt_template: Annotated[str, AfterValidator(check_template)] | None = Field(
        None,
        description="In place of `system_prompt`: instructions in which `{{user}}`, `{{attributes.KEY}}` and "
        "`{{date}}` are filled in for each turn",
    )
    tools: Annotated[list[dict[str, Any]], Listed] = Field(
        [], description="The tools that the model may call, declared as in the [API](rest.md)"
    )
    mcp: Annotated[list[Text], Listed] = Field(
        [], description="The names of the [MCP servers](../guides/mcp.md) whose tools the model may call too"
    )
    server_tools: Annotated[list[Text], Listed] = Field(
        [],
        description="The names of [your application's tools](../guides/fastapi.md#tools) that the model may "
        "call too",
    )
    model_settings: AgentModelSettings = Field(
        AgentModelSettings(),
        description="How the model is asked to answer",
    )
    fallback_models: Annotated[list[Text], Listed] = Field(
        [], description="Models that are tried in order, for one round, when the model fails"
    )
    subagents: bool = Field(False, description="Let the model start subagents")
    auto_title: bool = Field(
        False,
        description="Have the model [give a title](../guides/agents.md#titles) to a session that has none",
    )
    permissions: Annotated[Literal["host", "jan"], AnyCase] = Field(
        "host",
        description="Which calls need approval. `host`: those of tools with `approval = true`. `jan`: also "
        'those of tools that leave `approval` unset and lack `capability = "read"`',
    )

    @property
    def toolsets(self) -> list[str]:
        """The names of its toolsets, whose tools the gateway runs itself."""
        return [
            source_name(kind, name)
            for kind, entry in TOOLSET_KINDS.items()
            for name in getattr(self, entry.setting)
        ]

    @field_validator("tools")
    @classmethod
    def _check_tools(cls, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        try:
            checked = check_tools(tools)
            json.dumps(tools, allow_nan=False)
        except TurngateError as error:
            raise ValueError(error.detail) from None
        except (TypeError, ValueError):
            raise ValueError("holds a date, nan or inf, which JSON cannot carry; quote it") from None
        for tool in checked:
            _check_parameters(tool)
        return tools

    @model_validator(mode="after")
    def _declared_once(self) -> Self:
        for tool in self.tools:
            if tool["name"] in self.server_tools:
                raise ValueError(f"'{tool['name']}' is in both tools and server_tools; keep one of the two")
        return self

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.system_prompt and self.prompt_template:
            raise ValueError("system_prompt and prompt_template are both set; keep one of the two")
        return self


def _check_parameters(tool: Tool) -> None:
    """A provider would refuse every request that carries a broken schema."""
    import jsonschema_rs  # slow to import, and most configurations have no tools

    schema = dict(tool.parameters)
    if schema.get("type", "object") not in ("object", ["object"]):
        raise ValueError(f"tool '{tool.name}': the type of parameters must be \"object\", in lower case")
    if "//json-schema.org/draft" not in str(schema.get("$schema")):
        schema.pop("$schema", None)
    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        place = ".".join(map(str, ["parameters", *error.instance_path]))
        raise ValueError(f"tool '{tool.name}': {place} is not valid JSON Schema: {error.message}") from None
    except jsonschema_rs.ReferencingError:
        raise ValueError(f"tool '{tool.name}': $schema names no known draft of JSON Schema") from None
    if problem := json_schema.schema_problem(schema):
        raise ValueError(json_schema.refusal(tool.name, problem))


class Auth(Section):
    """Who may call the gateway; see [Security](../concepts/security.md)."""

    api_keys: OperatorKeys = Field(
        [],
        description="The operator's keys, each of 16 characters or more. List two while you replace one. "
        "Unset, the gateway makes `operator.key` in its data folder",
    )
    keyless: bool = Field(
        False,
        description="For development: every caller on this machine is the operator, with no key. "
        "Needs a loopback `host`",
    )
    allowed_origins: Annotated[list[Origin], Listed] = Field(
        [],
        description="The sites whose pages may call the gateway, besides its own. "
        "`https://*.app.example` means every subdomain. A path "
        "is dropped. With no scheme, `https` is meant, or `http` for loopback",
    )
    allowed_hosts: Annotated[list[HostName], Listed] = Field(
        [],
        description="The names that a request's `Host` header may have, on any port. "
        "`*.app.example` means every subdomain. Unset, a gateway on "
        "loopback takes loopback names, and any other takes all",
    )
    jwks_url: Annotated[JwksUrl | None, BlankIsUnset] = Field(
        None,
        description="Where your sign-in service publishes its keys: `https://`, unless on loopback. Its JWTs "
        "are then accepted, with `sub` as the user. Needs `issuer` and `audience`",
    )
    issuer: OptionalText = Field(None, description="The exact `iss` that those JWTs must have")
    audience: OptionalText = Field(None, description="The value that their `audience_claim` must have")
    audience_claim: Annotated[Literal["aud", "azp", "client_id"], AnyCase] = Field(
        "aud",
        description="The claim that names your application: `aud`, `azp` (Clerk) or `client_id` (Cognito)",
    )
    attribute_claims: Annotated[list[Text], Listed] = Field(
        [],
        description="The JWT claims that become the [attributes](../guides/agents.md#tenants) of the "
        "sessions that a user creates. `org.id` reaches into an object",
    )
    custom_sessions: bool = Field(
        False,
        description="Let users start a session without a preset, and choose its `runtime`, `systemPrompt`, "
        "`subagents` and `permissions`",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jwks_url and not (self.issuer and self.audience):
            raise ValueError("jwks_url needs issuer and audience, or other applications' tokens would pass")
        if self.attribute_claims and not self.jwks_url:
            raise ValueError(
                "attribute_claims needs jwks_url; a minted token gets attributes when it is made"
            )
        if len(self.attribute_claims) > MAX_ATTRIBUTES or not all(map(KEY.fullmatch, self.attribute_claims)):
            raise ValueError(f"attribute_claims takes up to {MAX_ATTRIBUTES} names, each of {KEY_RULE}")
        if self.keyless and self.api_keys:
            raise ValueError("keyless would let callers in without the api_keys; keep only one of the two")
        return self
