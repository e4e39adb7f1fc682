"""The scripted model: a turn is one or two rounds of calls and then an answer, all decided by its input."""

import itertools
import random
from typing import Any

from benchmarks.chaos.ledger import Json, Ledger
from tests.support.provider import Call, Pause, Text, text_of

READ = "look"
MCP_SERVER = "bank"
"""The gateway runs its tools. `bank_pay` needs approval, and `bank_look` is a `read`."""
MODELS_SUM, EDITED_SUM = 100, 1
LONGEST_TOOL_RUN = 0.5
_PARAMETERS = {"type": "object", "properties": {"tag": {"type": "string"}, "sum": {"type": "integer"}}}
TOOLS = [
    {"name": "click", "parameters": _PARAMETERS},
    {"name": "pay", "parameters": _PARAMETERS, "approval": True},
    {"name": READ, "parameters": _PARAMETERS, "capability": "read"},
]
WORDS_PER_ROUND = 12
MID_STREAM_PAUSE = 0.02


def script(prompt: str) -> list[list[str]]:
    """The tools called in each round."""
    chance = random.Random(prompt)
    names = ["click", "click", READ, "pay", f"{MCP_SERVER}_pay", f"{MCP_SERVER}_pay", f"{MCP_SERVER}_{READ}"]
    return [*(chance.choices(names, k=chance.randint(1, 2)) for _ in range(chance.randint(1, 2))), []]


def whole_text(prompt: str) -> str:
    return "".join(word for number in range(len(script(prompt))) for word in _words(number))


class Model:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._numbers = itertools.count(1)

    def __call__(self, request: Any) -> list[Any]:
        number = 0
        for message in request.messages:
            if message["role"] == "tool":
                self._ledger.results[message["tool_call_id"]] = text_of(message["content"])
            else:
                number = number + 1 if message["role"] == "assistant" else 0
        tags = (f"call_{number}" for number in self._numbers)
        tools = script(request.prompt)[number]
        calls = [Call(tool, _arguments(tag), id=tag) for tool, tag in zip(tools, tags, strict=False)]
        first, *rest = _words(number)
        return [Text(first), Pause(MID_STREAM_PAUSE), Text(*rest), *calls]


def _arguments(tag: str) -> Json:
    """`seconds` is how long the MCP server takes."""
    return {
        "tag": tag,
        "sum": MODELS_SUM,
        "seconds": round(random.Random(tag).uniform(0, LONGEST_TOOL_RUN), 2),
    }


def _words(round_number: int) -> list[str]:
    return [f"{round_number}.{index} " for index in range(WORDS_PER_ROUND)]
