"""The scripted model: a turn is one or two rounds of calls and then an answer, all decided by its input.

Some turns also dispatch a subagent, which plays such a script of its own.
"""

import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.chaos.ledger import Json, Ledger
from tests.support.provider import Call, Gate, Pause, Text, text_of

READ = "look"
MCP_SERVER = "bank"
"""The gateway runs its tools. `bank_pay` needs approval, and `bank_look` is a `read`."""
DISPATCH = "dispatch_subagent"
DELEGATE = ", with a subagent"
"""Ends the input of a turn that dispatches one."""
MODELS_SUM, EDITED_SUM = 100, 1
LONGEST_TOOL_RUN = 0.5
_PARAMETERS = {"type": "object", "properties": {"tag": {"type": "string"}, "sum": {"type": "integer"}}}
TOOLS = [
    {"name": "click", "parameters": _PARAMETERS},
    {"name": "pay", "parameters": _PARAMETERS, "approval": True},
    {"name": READ, "parameters": _PARAMETERS, "capability": "read"},
]
WORDS_PER_ROUND = 12
PIECE_CHARACTERS = 5
"""So that most cuts fall inside a word."""
PIECES_PER_PAUSE, PAUSE = 3, 0.1
_NOTE = "<SYSTEM>\n"


def script(prompt: str) -> list[list[str]]:
    """The tools called in each round. A subagent's report may add rounds that have none."""
    chance = random.Random(prompt)
    names = ["click", "click", READ, "pay", f"{MCP_SERVER}_pay", f"{MCP_SERVER}_pay", f"{MCP_SERVER}_{READ}"]
    rounds = [chance.choices(names, k=chance.randint(1, 2)) for _ in range(chance.randint(1, 2))]
    if prompt.endswith(DELEGATE):
        rounds[0].insert(0, DISPATCH)
    return [*rounds, []]


def round_text(number: int) -> str:
    return "".join(f"{number}.{index} " for index in range(WORDS_PER_ROUND))


class Model:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._numbers = itertools.count(1)
        self._gate: Gate | None = None

    @contextmanager
    def holding_next_answer(self) -> Iterator[None]:
        """It stops short of its last words until the block ends, so that a late kill still finds it."""
        self._gate = gate = Gate()
        try:
            yield
        finally:
            gate.open()

    def __call__(self, request: Any) -> list[Any]:
        cut = request.cut_answer or ""
        prompt, answers = self._read(request.messages[:-2] if cut else request.messages)
        text, rounds = round_text(len(answers)), script(prompt)
        if answers != [*map(round_text, range(len(answers)))] or not text.startswith(cut):
            self._ledger.misquoted.append(f"{prompt}: the model is told that it said {[*answers, cut]}")
        tags = (f"call_{number}" for number in self._numbers)
        tools = rounds[min(len(answers), len(rounds) - 1)]
        calls = [Call(tool, _arguments(tool, tag), id=tag) for tool, tag in zip(tools, tags, strict=False)]
        pieces = _streamed(_rest(text, cut, request.prompt) if cut else text)
        if gate := self._gate:
            self._gate = None
            pieces.insert(-2, gate)
        self._ledger.model_requests += 1
        return [*pieces, *calls]

    def _read(self, messages: list[Json]) -> tuple[str, list[str]]:
        """The turn's input, and its answers so far."""
        prompt, answers, reports = "", [], 0
        for message in messages:
            text = text_of(message["content"])
            if message["role"] == "tool":
                self._ledger.results[message["tool_call_id"]] = text
            elif message["role"] == "assistant":
                answers.append(text)
            elif text.startswith(_NOTE):
                reports += 1
            else:
                prompt, answers, reports = text, [], 0
        self._ledger.reports[prompt] = reports
        return prompt, answers


def _rest(text: str, cut: str, note: str) -> str:
    """It repeats its last words as the note asks, or repeats nothing, or starts over."""
    last_words = note.splitlines()[-2]
    return random.Random(cut).choice([last_words + text[len(cut.rstrip()) :], text[len(cut) :], text])


def _streamed(text: str) -> list[Any]:
    pieces: list[Any] = []
    for count, start in enumerate(range(0, len(text), PIECE_CHARACTERS)):
        pieces.append(Text(text[start : start + PIECE_CHARACTERS]))
        if count % PIECES_PER_PAUSE == 0:
            pieces.append(Pause(PAUSE))
    return pieces


def _arguments(tool: str, tag: str) -> Json:
    """`seconds` is how long the MCP server takes."""
    if tool == DISPATCH:
        return {"subagents": [{"task": f"the task of {tag}"}]}
    return {
        "tag": tag,
        "sum": MODELS_SUM,
        "seconds": round(random.Random(tag).uniform(0, LONGEST_TOOL_RUN), 2),
    }
