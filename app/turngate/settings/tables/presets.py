"""The tables `[agents.NAME]`, which are presets."""

import re
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import AfterValidator, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel, to_snake

from turngate.protocol.errors import TurngateError
from turngate.protocol.models.settings import ModelSettings, ReasoningEffort
from turngate.protocol.schema import json_schema
from turngate.protocol.template import check_template
from turngate.protocol.tools import Tool, check_tools
from turngate.settings.toolset_kinds import TOOLSET_KINDS, source_name
from turngate.settings.values import (
    AnyCase,
    Count,
    Listed,
    Number,
    OptionalText,
    Section,
    Text,
    check_json,
)


class PresetModelSettings(Section):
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


class Preset(Section):
    """A preset: the settings of a session that is created with `{"agent": "NAME"}`.

    The one named `default` applies when a session names none.
    """

    runtime: OptionalText = Field(None, description="The runtime's name. Unset, it is the default runtime")
    model: OptionalText = Field(None, description="The model. Unset, it is the default model")
    system_prompt: str | None = Field(
        None, description="The model's instructions. The API hides them from users"
    )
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
    model_settings: PresetModelSettings = Field(
        PresetModelSettings(), description="How the model is asked to answer"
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
        except TurngateError as error:
            raise ValueError(error.detail) from None
        check_json(tools)
        for tool in checked:
            _check_parameters(tool)
        return tools

    @model_validator(mode="after")
    def _check(self) -> Self:
        for tool in self.tools:
            if tool["name"] in self.server_tools:
                raise ValueError(f"'{tool['name']}' is in both tools and server_tools; keep one of the two")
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
