"""The parameters of each RPC method, and of the two notifications that are not events."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import StopReason
from turngate.protocol.turn_options import TurnOptions

_NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]


class _Params(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    pass


class ClientInfo(_Params):
    name: _NonEmpty
    version: _NonEmpty


class Initialize(_Params):
    """`capabilities: {"history": true}` asks for `history/changed` in place of `item/messages_updated`."""

    protocol_version: Literal[1]
    client_info: ClientInfo
    capabilities: Any = None


class SessionStart(_Params):
    """`history` is an extension: earlier messages in OpenAI chat form, without the system prompt.

    So is `knownPieces`. It asks for `item/model_request_sent`, without the pieces that it names.
    """

    cwd: str
    model: str | None = None
    ephemeral: bool = False
    tools: list[Any] = []
    builtins: bool = True
    subagents: bool | None = None
    system_prompt: str | None = None
    permissions: Literal["jan", "host"] = "jan"
    history: list[Any] | UnsetType = UNSET
    known_pieces: list[str] | UnsetType = UNSET


class NoParams(msgspec.Struct):
    pass


class SessionId(_Params):
    session_id: str


class ToolsSet(SessionId):
    tools: list[Any]
    during_turn: bool | UnsetType = UNSET


class ModelSet(SessionId):
    model: str


class HistoryAppend(SessionId):
    messages: list[Any]


class TurnStart(SessionId):
    """`input` is text, or an array of `text` and `image_url` parts.

    As an extension it may also be a stream-json `user` record, which is how Jan's ADK sends images.
    `options` is an extension too.
    """

    input: Any
    options: TurnOptions | UnsetType = UNSET


class TurnContinue(SessionId):
    """`step` is the last round that the history holds; the turn goes on with the next."""

    step: Annotated[int, msgspec.Meta(ge=0)]
    options: TurnOptions | UnsetType = UNSET


class TurnSteer(SessionId):
    input: str


class PermissionRespond(_Params):
    """`decision` is `allow_once`, `allow_always` or `deny`.

    `reason` and `args` are extensions, for a request with `takes_reason` and one with `parameters`.
    """

    request_id: str
    decision: str
    reason: str | None = None
    args: JsonObject | None = None


class ToolRespond(_Params):
    """`args` is an extension: the arguments that were run, which replace the call's in the history.

    So is `context`, which replaces the session's context.
    """

    request_id: str
    content: str | list[Any]
    is_error: bool = False
    details: JsonObject | None = None
    args: JsonObject | None = None
    context: str | None = None


class TurnCompleted(msgspec.Struct, rename="camel", omit_defaults=True):
    """The last notification of a turn. `retryable` is an extension: the same input may succeed later."""

    session_id: str
    turn_id: str
    stop_reason: StopReason
    error: str | None
    retryable: bool = False


class HistoryChanged(msgspec.Struct, rename="camel", omit_defaults=True):
    """The history gained `messages` or, with `replace`, became them."""

    session_id: str
    turn_id: str
    messages: list[JsonObject]
    replace: bool
    omits_input: bool = False
    """The one message's `content` is empty here, and is really the turn's `input`."""
