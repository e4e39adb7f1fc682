"""Host tool declarations: Jan's rules, the names a model sees, and the gateway's extra fields."""

import hashlib
import re
import unicodedata
from typing import Annotated, Any, Literal

import msgspec

from turngate.protocol.conversation.parts import Content
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, decode, encode
from turngate.protocol.limits import MAX_TOOL_NAME_LENGTH, MAX_TOOLS, MAX_TOOLS_BYTES

HOST_PREFIX = "host__"
BUILTIN_TOOLS = (
    *("read", "ls", "find", "grep", "write", "edit", "shell", "web_search", "web_fetch"),
    *("skill_list", "skill_read", "skill_write", "memory", "memory_list", "memory_read", "memory_write"),
    *("monitor", "ask", "todo"),
)
SUBAGENT_TOOLS = ("dispatch_subagent", "message_subagent", "stop_subagent", "list_subagents")
RESERVED_NAMES = frozenset((*BUILTIN_TOOLS, *SUBAGENT_TOOLS, "create_subagent", "await_subagent"))

_JAN_FIELDS = ("name", "description", "parameters", "capability")
_GATEWAY_FIELDS = (*_JAN_FIELDS, "executor", "approval", "timeout")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,58}")
_MAPPED_STEM_LENGTH = 49

Approval = bool | Literal["always"]
"""With `"always"`, a person is asked even after `allow_always`."""
MAX_TOOL_TIMEOUT = 365 * 86400

NO_PARAMETERS = msgspec.Raw(b'{"type":"object","properties":{}}')


class Answer(msgspec.Struct, rename="camel", omit_defaults=True):
    """The result of a tool call. The model reads `content`, and `details` is only for display."""

    content: Content
    is_error: bool
    details: JsonObject | None = None
    context: str | None = None


class Tool(msgspec.Struct, frozen=True, eq=False):
    """One checked declaration. The fields from `executor` on are the gateway's, and never reach a runtime."""

    name: str
    description: str = ""
    schema: msgspec.Raw = msgspec.field(default=NO_PARAMETERS, name="parameters")
    """It stays encoded, so that an idle session takes no more memory than its quota counts."""
    capability: Literal["read", "actuator"] | None = None
    executor: Literal["client", "server"] = "client"
    approval: Approval | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_TOOL_TIMEOUT)] | None = None
    source: str | None = None
    """The toolset that runs it inside the gateway. No caller can declare this."""

    def __eq__(self, other: object) -> bool:
        """The order of a schema's keys makes no difference."""
        if not isinstance(other, Tool) or (self.name, self.source) != (other.name, other.source):
            return False
        return encode(self) == encode(other) or self.for_caller() == other.for_caller()

    def __ne__(self, other: object) -> bool:
        """A `Struct` does not derive this from `__eq__`."""
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def parameters(self) -> Any:
        return decode(self.schema)

    @property
    def advertised(self) -> str:
        return advertised_name(self.name)

    def needs_approval(self, permissions: str) -> Approval:
        """`permissions` is the session's, which decides for a tool that does not say."""
        return permissions == "jan" and self.capability != "read" if self.approval is None else self.approval

    def spec(self, *, encoded: bool = False) -> JsonObject:
        """The tool as a model sees it. With `encoded`, its schema is not decoded."""
        schema = self.schema if encoded else self.parameters
        function = {"name": self.advertised, "description": self.description, "parameters": schema}
        return {"type": "function", "function": function}

    def for_runtime(self) -> JsonObject:
        """Jan's declaration. Its schema is not decoded."""
        return self._fields(_JAN_FIELDS, encoded=True)

    def for_caller(self, *, encoded: bool = False) -> JsonObject:
        """The declaration as `PUT /tools` takes it. With `encoded`, its schema is not decoded."""
        return self._fields(_GATEWAY_FIELDS, encoded)

    def _fields(self, names: tuple[str, ...], encoded: bool = False) -> JsonObject:
        values = (getattr(self, "schema" if encoded and name == "parameters" else name) for name in names)
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def advertised_name(name: str) -> str:
    """The name under which a model sees a host tool: prefixed, and mapped if providers would refuse it."""
    if _PLAIN_NAME.fullmatch(name) and "__" not in name:
        return HOST_PREFIX + name
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_") or "tool"
    suffix = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{HOST_PREFIX}{stem[:_MAPPED_STEM_LENGTH].rstrip('_')}_{suffix}"


def reportable_name(name: str) -> str:
    """An undeclared tool's name, for where no conversation text may go. Some agents give a sentence."""
    return name if _PLAIN_NAME.fullmatch(name) else "other"


def check_tools(declarations: list[Any], *, gateway_fields: bool = True) -> list[Tool]:
    """Check a set; one bad entry refuses it, in Jan's words. A runtime passes `gateway_fields=False`."""
    allowed = _GATEWAY_FIELDS if gateway_fields else _JAN_FIELDS
    parsed = [_parse(index, entry, allowed) for index, entry in enumerate(declarations[: MAX_TOOLS + 1])]
    if len(declarations) > MAX_TOOLS:
        raise _refuse(f"{len(declarations)} host tools declared, more than the {MAX_TOOLS} a run accepts")
    if gateway_fields:
        _check_size(parsed)
    seen: set[str] = set()
    for tool, entry in zip(parsed, declarations, strict=True):
        name = tool.name[:200]
        if not tool.name:
            raise _refuse("a host tool has an empty name")
        for key in entry.keys() - set(allowed):
            raise _refuse(f"host tool '{name}' has an unknown field '{key[:200]}' ({', '.join(allowed)})")
        if any(unicodedata.category(character) == "Cc" for character in set(tool.name)):
            raise _refuse(f"host tool name {name!r} contains a control character")
        if tool.name in RESERVED_NAMES:
            raise _refuse(f"host tool name '{name}' is reserved by a built-in tool")
        if tool.advertised in seen:
            raise _refuse(f"host tool name '{name}' is declared twice")
        if not bytes(tool.schema).startswith(b"{"):
            raise _refuse(f"host tool '{name}' parameters must be a JSON Schema object")
        seen.add(tool.advertised)
    return parsed


def _check_size(tools: list[Tool]) -> None:
    if len(encode(tools)) > MAX_TOOLS_BYTES:
        raise TurngateError("too_large", f"tools: the declarations are over {MAX_TOOLS_BYTES} bytes")
    for index, tool in enumerate(tools):
        if len(tool.name) > MAX_TOOL_NAME_LENGTH:
            raise _refuse(f"tools[{index}]: the name is over {MAX_TOOL_NAME_LENGTH} characters")


def _parse(index: int, entry: Any, allowed: tuple[str, ...]) -> Tool:
    if isinstance(entry, dict):
        entry = {key: value for key, value in entry.items() if key in allowed and value is not None}
        if "parameters" in entry:
            entry["parameters"] = msgspec.Raw(encode(entry["parameters"]))
    try:
        tool = msgspec.convert(entry, Tool)
    except msgspec.ValidationError as error:
        raise _refuse(f"tools[{index}]: {str(error)[:300]}") from None
    return msgspec.structs.replace(tool, name=tool.name.strip(), description=tool.description.strip())


def _refuse(detail: str) -> TurngateError:
    return TurngateError("invalid_tools", detail)
