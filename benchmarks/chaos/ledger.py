"""What the clients and the model saw and did. The verdict is drawn from this and from the final logs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


def is_durable(frame: Json) -> bool:
    """Whether it is synced before it is sent. Those that only stream have no time."""
    return "at" in frame["params"]


@dataclass
class View:
    """What one page was sent, from its load to its reload, over however many connections."""

    session_id: str
    after: int
    frames: list[Json] = field(default_factory=list)
    reloaded: bool = False

    @property
    def cursor(self) -> int:
        return int(self.frames[-1]["params"]["seq"]) if self.frames else self.after


@dataclass
class Ledger:
    views: list[View] = field(default_factory=list)
    inputs: dict[str, str | None] = field(default_factory=dict)
    """Every input sent, and the id of its turn once the gateway has said that it ended."""
    turns_with_calls: set[str] = field(default_factory=set)
    actuator_runs: Counter[str] = field(default_factory=Counter)
    """By the tag that the model put in the call's arguments, which is also the call's id."""
    edited: set[str] = field(default_factory=set)
    """The calls that the tabs approve only with other arguments, by tag."""
    sums: list[tuple[str, int]] = field(default_factory=list)
    """The tag and the `sum` argument of each run of an actuator."""
    mcp_runs: int = 0
    """How many of `actuator_runs` were the MCP server's."""
    answers: dict[str, str] = field(default_factory=dict)
    """Those that the gateway acknowledged, by tag."""
    results: dict[str, str] = field(default_factory=dict)
    """What the model was last told, by tag."""
    reports: dict[str, int] = field(default_factory=dict)
    """By input, how many notes on subagents the turn's last model request had."""
    misquoted: list[str] = field(default_factory=list)
    """The model requests whose history was not what the model had said."""
    model_requests: int = 0
    pages_discarded: int = 0
    """By power cuts."""
    surprises: list[str] = field(default_factory=list)
    """Refusals that the contract does not allow, and tracebacks in a gateway's log."""
    kills: Counter[str] = field(default_factory=Counter)
    turns_hit: int = 0
    """Turns under way, summed over the kills."""
    orphans: list[str] = field(default_factory=list)

    def actuator_ran(self, args: Json) -> None:
        self.actuator_runs[args["tag"]] += 1
        self.sums.append((args["tag"], args["sum"]))

    @property
    def turns_under_way(self) -> int:
        return sum(turn_id is None for turn_id in self.inputs.values())
