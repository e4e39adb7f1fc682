"""What callers send. The same models are REST bodies and WebSocket params."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from turngate.access.caller import MAX_USER_LENGTH
from turngate.protocol.errors import TurngateError
from turngate.protocol.limits import MAX_COMMENT_LENGTH, MAX_REASON_LENGTH
from turngate.protocol.log_events import Decision, Rating, RequestAnswer
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.tools import Approval
from turngate.protocol.views import Feedback

MAX_KEY_LENGTH = 256
TOKEN_LIFETIME = 900
_MAX_FIELDS = 64

# Pydantic copies a whole text to find its length. This much is enough to fail each of the limits below.
_CUT = BeforeValidator(lambda value: value[: MAX_REASON_LENGTH + 1] if isinstance(value, str) else value)

Key = Annotated[str, Field(min_length=1, max_length=MAX_KEY_LENGTH), _CUT]
USER_RULES: dict[str, Any] = {
    "min_length": 1,
    "max_length": MAX_USER_LENGTH,
    "pattern": r"^[^\x00-\x1f\x7f]+$",
}
User = Annotated[str, Field(**USER_RULES), _CUT]
Reason = Annotated[str, Field(max_length=MAX_REASON_LENGTH), _CUT]
Title = Annotated[str, Field(max_length=1024), _CUT]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, value: Any) -> Any:
        """Keep the first of very many fields: enough to name an unknown one, and quick to do so."""
        if isinstance(value, dict) and len(value) > _MAX_FIELDS:
            return dict(islice(value.items(), _MAX_FIELDS))
        return value

    def given(self) -> dict[str, Any]:
        """The fields that the caller sent, including those sent as null."""
        return {name: getattr(self, name) for name in self.model_fields_set}


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


# The models from here to `Declaration` only describe their JSON for the OpenAPI document.
# `turngate.protocol` checks that JSON, so that the errors are worded as Jan's are.


class TextPart(Body):
    type: Literal["text"]
    text: str


class ImageUrl(Body):
    url: str = Field(description="A base64 `data:` URL of a PNG, JPEG, GIF or WebP image, at most 5 MiB.")


class ImagePart(Body):
    type: Literal["image_url"]
    image_url: ImageUrl = Field(alias="image_url")


class FileReference(Body):
    """Give `file_id`, or `filename` and `file_data`."""

    file_id: str | None = Field(None, alias="file_id", description="Of a file uploaded to this session.")
    filename: str | None = None
    file_data: str | None = Field(None, alias="file_data", description="A `data:` URL.")


class FilePart(Body):
    type: Literal["file"]
    file: FileReference


class Declaration(Body):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = Field(None, description="A JSON Schema of the arguments.")
    capability: Literal["read", "actuator"] | None = Field(None, description="`read` may safely run twice.")
    executor: Literal["client", "server"] = Field("client", description="Only the operator runs `server`.")
    approval: Approval | None = Field(
        None, description="Ask a person before a call. With `always`, `allow_always` counts as `allow_once`."
    )
    timeout: float | None = Field(
        None, gt=0, description="Seconds for a call to be answered. A user's is capped by `tool_timeout`."
    )


def _model_settings_schema() -> dict[str, Any]:
    """Pydantic takes no reference to a schema that it did not make, so the one reference is written out."""
    _, schemas = msgspec.json.schema_components([ModelSettings])
    choices = schemas["ModelSettings"]["properties"]["toolChoice"]["anyOf"]
    choices[:] = [schemas["NamedTool"] if "$ref" in choice else choice for choice in choices]
    return dict(schemas["ModelSettings"])


ModelSettingsField = Annotated[dict[str, Any], WithJsonSchema(_model_settings_schema())] | None
ContentField = SkipValidation[str | list[TextPart | ImagePart | FilePart]]
Declarations = list[SkipValidation[Declaration]]
AttributesField = dict[str, SkipValidation[str]] | None
_CLOCK = {"name": "clock", "description": "The user's local time", "capability": "read"}


class CreateSession(Body):
    model_config = example(title="Support chat", tools=[_CLOCK])

    agent: Key | None = Field(None, description="A preset from `[agents]`. The operator's null means none.")
    runtime: Key | None = None
    model: Key | None = None
    model_settings: ModelSettingsField = None
    system_prompt: str | None = None
    tools: Declarations | None = None
    subagents: bool | None = None
    permissions: Literal["host", "jan"] | None = Field(
        None, description="`jan` asks for all but `read` tools."
    )
    ephemeral: bool | None = Field(None, description="Keep the log in memory alone.")
    title: Title | None = None
    metadata: dict[str, Any] | None = None
    owner: User | None = Field(None, description="Operator only.")
    attributes: AttributesField = Field(None, description="Operator only. A user's come from their token.")
    messages: list[Any] | None = Field(
        None, description="Operator only. An earlier conversation to go on from, in OpenAI's chat form."
    )


class UpdateSession(Body):
    model_config = example(title="Refund for order 1042")

    title: Title | None = None
    metadata: dict[str, Any] | None = Field(None, description="Replaces all that the caller may change.")
    allowed_tools: Annotated[list[str], Field(fail_fast=True)] | None = Field(
        None, description="Those of the session's `allowedTools` to keep."
    )
    model_settings: ModelSettingsField = Field(None, description="Replaces those of the session itself.")
    agent: Key | None = Field(None, description="Operator only. The preset to follow, or null for none.")
    system_prompt: str | None = Field(None, description="Operator only. Null returns to the preset's.")
    attributes: AttributesField = Field(None, description="Operator only. Replaces them all.")


class SetModel(Body):
    model_config = example(model="demo/echo")

    model: Key


class SetTools(Body):
    model_config = example(tools=[_CLOCK])

    tools: Declarations


class Fork(Body):
    before_turn_id: Key | None = Field(None, description="Leave out this turn and all that follow it.")
    through_turn_id: Key | None = Field(None, description="End with this turn, which may have been dropped.")


class Truncate(Body):
    before_turn_id: Key = Field(description="Drop this turn and all that follow it.")


class StartTurn(Body):
    model_config = example(input="Hello", wait=True)

    input: ContentField
    context: str | None = Field(None, description="For the model alone. It replaces the last; empty clears.")
    model_settings: ModelSettingsField = None
    output_schema: dict[str, Any] | None = Field(None, description="A JSON Schema for the Turn's `output`.")
    if_busy: Literal["reject", "queue"] | None = None
    replace_turn_id: Key | None = Field(
        None, description="Stop and drop this turn and all that follow it, unless the input is refused."
    )
    idempotency_key: Key | None = None
    wait: bool | None = Field(None, description="Answer only when the turn has ended.")
    run_at: Key | None = Field(
        None,
        description="Operator only. When to start it, with a time zone. A time in the past is due at once.",
        json_schema_extra={"format": "date-time"},
    )
    origin: Literal["user", "app"] | None = Field(
        None, description="Only the operator may say `app`: the input is the application's note."
    )
    enforce_quota: bool | None = Field(None, description="Hold the operator's turn to its owner's quotas.")

    def start_time(self) -> float | None:
        """`runAt` in seconds since the epoch."""
        if self.run_at is None:
            return None
        example = "such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00"
        try:
            moment = datetime.fromisoformat(self.run_at.strip().upper())
        except ValueError:
            raise TurngateError("invalid_request", f"runAt: must be an ISO 8601 time, {example}") from None
        if moment.tzinfo is None:
            raise TurngateError("invalid_request", f"runAt: must have a time and a time zone, {example}")
        if self.wait:
            raise TurngateError("invalid_request", "wait: a request cannot wait for a turn that has runAt")
        return max(moment.timestamp(), 0)


class Steer(Body):
    model_config = example(input="In French, please")

    input: str
    idempotency_key: Key | None = None


class Interrupt(Body):
    turn_id: Key | None = None


class RateTurn(Body):
    model_config = example(rating="down", comment="It gave last year's prices.")

    rating: Rating | None = Field(description="Null takes the rating and its comment back.")
    comment: Annotated[str, Field(max_length=MAX_COMMENT_LENGTH)] | None = None

    def feedback(self) -> Feedback | None:
        comment = (self.comment or "").strip() or None
        if comment and self.rating is None:
            raise TurngateError("invalid_request", "comment: it needs a rating, up or down")
        return Feedback(self.rating, comment) if self.rating else None


class Claim(Body):
    model_config = example(claimKey="0b6c1f0e7a2d4c59")

    claim_key: Key = Field(description="Random, and new for each execution.")
    approval: Approval | None = Field(
        None,
        description="What the handler needs. A call without it goes to a person, and the claim fails.",
    )


class ToolAnswer(Body):
    model_config = example(content="14:05", claimKey="0b6c1f0e7a2d4c59")

    content: ContentField
    is_error: bool | None = None
    details: dict[str, Any] | None = Field(None, description="For clients; the model never sees it.")
    context: str | None = Field(None, description="Replaces the context, as a turn's does.")
    claim_key: Key | None = None


class PermissionAnswer(Body):
    model_config = example(decision="allow_once")

    decision: Decision
    args: dict[str, Any] | None = Field(None, description="Run these arguments, which must fit the schema.")
    reason: Reason | None = Field(None, description="The model reads it.")

    def answer(self) -> RequestAnswer:
        if self.decision == "deny" and self.args is not None:
            raise TurngateError("invalid_request", "args: a call that is denied cannot be edited")
        return RequestAnswer(
            decision=self.decision, args=self.args, reason=(self.reason or "").strip() or None
        )


class SignIn(Body):
    code: Key = Field(description="What follows `#code=` in the link.")


class MintToken(Body):
    model_config = example(user="user-42", expiresIn=900)

    user: User
    session_id: Key | None = Field(None, description="Limit the token to this session of that user's.")
    expires_in: float | None = Field(TOKEN_LIFETIME, ge=1, le=86400)
    attributes: AttributesField = Field(None, description="For the sessions that this token creates.")
