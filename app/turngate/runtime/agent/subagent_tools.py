"""The agents that a model may delegate to, and the four tools with which it does."""

from typing import NamedTuple

from turngate.protocol.jsonio import JsonObject


class Definition(NamedTuple):
    description: str
    system_prompt: str


DEFAULT_AGENT = "general"
DEFINITIONS = {
    DEFAULT_AGENT: Definition(
        "Carries out one self-contained task with this session's tools, and reports the result.",
        "You are a subagent. Carry out the task you are given, using your tools where they help. You cannot "
        "ask questions. Your final message is all that the agent who sent you will see, so make it a "
        "complete report of what you found or did.",
    )
}


def _spec(name: str, description: str, /, **properties: JsonObject) -> JsonObject:
    required = {"required": list(properties)} if properties else {}
    parameters = {"type": "object", "properties": properties, **required}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _text(description: str) -> JsonObject:
    return {"type": "string", "minLength": 1, "description": description}


_JOB = {
    "type": "object",
    "properties": {
        "agent": _text(f"Which agent runs the task; see list_subagents. Default: {DEFAULT_AGENT}."),
        "task": _text("Everything the subagent needs to know. It sees nothing of this conversation."),
        "name": _text("What to call it. Default: the agent's name."),
        "phase": {
            "type": "integer",
            "minimum": 0,
            "description": "It starts when all lower phases have ended.",
        },
        "allowed_tools": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The tools it may use. Default: all of yours, except those for subagents.",
        },
    },
    "required": ["task"],
}
_NAME = _text("The subagent's name, as dispatch_subagent gave it.")

DISPATCH = _spec(
    "dispatch_subagent",
    "Start subagents that work side by side. Returns at once; each answer reaches you later in a <SYSTEM> "
    "note. To wait for them, end your message without a tool call.",
    subagents={"type": "array", "minItems": 1, "items": _JOB},
)
MESSAGE = _spec(
    "message_subagent",
    "Tell a subagent something more while it works.",
    name=_NAME,
    message=_text("The text."),
)
STOP = _spec("stop_subagent", "Stop a subagent whose answer you no longer need.", name=_NAME)
LIST = _spec("list_subagents", "List the agents that dispatch_subagent can start.")
