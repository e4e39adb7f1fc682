"""The bodies that the two libraries post. Libraries and applications add fields, which are ignored."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from turngate.api.request_models import Key, example

T = TypeVar("T")
Items = Annotated[list[T], Field(fail_fast=True)]


class Lenient(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True, alias_generator=to_camel)


class AguiSource(Lenient):
    type: str = Field(description="`data`, `url` with a `data:` URL, or `file` with a `fileId`.")
    value: str
    mime_type: str | None = None


class AguiPart(Lenient):
    type: str = Field(description="`text`, `image` or `document`.")
    text: str | None = None
    source: AguiSource | None = None
    metadata: Any = Field(None, description="May hold a `filename`.")


class AguiFunction(Lenient):
    arguments: str | None = None


class AguiToolCall(Lenient):
    id: str
    function: AguiFunction | None = None


class AguiMessage(Lenient):
    id: Key
    role: str
    content: str | Items[AguiPart] | dict[str, Any] | None = None
    tool_calls: Items[AguiToolCall] | None = None
    tool_call_id: str | None = None
    error: str | None = None

    @property
    def traceable_id(self) -> str:
        """The id that may name its turn. An application chooses a tool message's own, but not its call's."""
        return self.tool_call_id or self.id


class AguiTool(Lenient):
    name: str
    description: str | None = None
    parameters: Any = Field(None, description="A JSON Schema of the arguments.")
    metadata: dict[str, Any] | None = Field(
        None, description="May hold `capability`, `approval` and `timeout`."
    )


class AguiContext(Lenient):
    description: str
    value: str


class AguiResume(Lenient):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = Field(
        None,
        description='`{"approved": true}` or `{"decision": "allow_always"}`, and `editedArgs`, `reason`.'
        " For a call that an earlier page began, `result` or `error`.",
    )


class AguiRun(Lenient):
    """AG-UI's `RunAgentInput`."""

    model_config = example(
        threadId="t", runId="r", messages=[{"id": "1", "role": "user", "content": "Hello"}]
    )

    thread_id: Key
    run_id: Key
    messages: Items[AguiMessage]
    tools: Items[AguiTool] | None = None
    context: Items[AguiContext] | None = None
    resume: Items[AguiResume] | None = None
    forwarded_props: Any = Field(None, description='`{"regenerate": true}` insists on a new answer.')


class ChatApproval(Lenient):
    id: str
    approved: bool | None = None
    reason: str | None = None


class ChatPart(Lenient):
    type: str = Field(description="In a user's message, `text` or `file`.")
    text: str | None = None
    url: str | None = Field(None, description="A file, as a `data:` URL or as its `fileId`.")
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    input: Any = None
    output: Any = None
    preliminary: bool | None = None
    error_text: str | None = None
    approval: ChatApproval | None = None


class ChatMessage(Lenient):
    id: Key
    role: str
    parts: Items[ChatPart]


class ChatTool(Lenient):
    """It may also have `capability`, `approval` and `timeout`."""

    description: str | None = None
    parameters: Any = Field(None, description="A JSON Schema of the arguments.")


class ChatRequest(Lenient):
    """What the AI SDK's `DefaultChatTransport` posts."""

    model_config = example(
        messages=[{"id": "2", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}]
    )

    messages: Annotated[Items[ChatMessage], Field(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] | None = None
    context: str | None = Field(None, description="For the model; the transcript does not show it.")
    system: Any = Field(None, description="assistant-ui's instructions. Text is added to the context.")
    tools: dict[str, ChatTool] | list[Any] | None = Field(
        None, description="The page's tools by name. A list is ignored."
    )
