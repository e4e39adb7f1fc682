"""Compares what the clients saw with the logs that the gateway holds at the end."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from benchmarks.chaos.ledger import Json, Ledger, View
from benchmarks.chaos.model import EDITED_SUM, MODELS_SUM, whole_text

EXAMPLES = 3
FAULTS = (
    "events lost",
    "events doubled",
    "events changed or out of order",
    "actuators run twice",
    "calls run with unapproved arguments",
    "turns without an ending",
    "turns started or ended twice",
    "requests without one resolution",
    "answers lost",
    "wrong results given to the model",
    "orphan processes",
    "unexpected errors",
)


@dataclass
class Verdict:
    faults: dict[str, list[str]]
    endings: Counter[str]
    outcomes: Counter[str]
    ledger: Ledger
    events: int

    @property
    def passed(self) -> bool:
        return not any(self.faults.values())

    def __str__(self) -> str:
        ledger = self.ledger
        hit = ledger.turns_hit / max(ledger.kills.total(), 1)
        delivered = sum(len(view.frames) for view in ledger.views)
        edited = len(ledger.edited & ledger.actuator_runs.keys())
        lines = [
            f"turns: {_tally(self.endings)}; {len(ledger.turns_with_calls)} reached a tool call",
            f"requests: {_tally(self.outcomes)}",
            f"actuator runs: {ledger.actuator_runs.total()} ({ledger.mcp_runs} by MCP, {edited} edited)",
            f"events: {self.events} stored, {delivered} delivered",
            f"kills: {_tally(ledger.kills)}; on average {hit:.0f} turns under way",
        ]
        for name, found in self.faults.items():
            lines += [
                f"{len(found):6} {name}",
                *(f"         {example[:2000]}" for example in found[:EXAMPLES]),
            ]
        return "\n".join([*lines, "PASSED" if self.passed else "FAILED"])


def judge(ledger: Ledger, logs: dict[str, list[Json]], malformed: list[str]) -> Verdict:
    """`malformed` is what the provider had against the conversations that it was sent."""
    verdict = Verdict(
        {name: [] for name in FAULTS}, Counter(), Counter(), ledger, sum(map(len, logs.values()))
    )
    by_method: dict[str, list[Json]] = defaultdict(list)
    for session_id, log in logs.items():
        _check_view(verdict, View(session_id, 0, log), log)
        for frame in log:
            by_method[frame["method"]].append(frame["params"])
    for view in ledger.views:
        _check_view(verdict, view, logs[view.session_id])
    _check_turns(verdict, by_method)
    _check_requests(verdict, by_method)
    _check_results(verdict)
    verdict.faults["wrong results given to the model"] += malformed
    verdict.faults["orphan processes"] += ledger.orphans
    verdict.faults["unexpected errors"] += ledger.surprises
    return verdict


def _check_view(verdict: Verdict, view: View, log: list[Json]) -> None:
    faults, name = verdict.faults, view.session_id
    stored = {frame["params"]["seq"]: frame for frame in log}
    seqs = [frame["params"]["seq"] for frame in view.frames]
    counts, last = Counter(seqs), view.cursor if view.reloaded else max(stored, default=0)
    faults["events lost"] += [f"{name} {seq}" for seq in range(view.after + 1, last + 1) if not counts[seq]]
    faults["events doubled"] += [f"{name} {seq}" for seq, n in counts.items() if n > 1 or seq <= view.after]
    for before, seq, frame in zip([view.after, *seqs], seqs, view.frames, strict=False):
        if seq < before or stored.get(seq) != frame:
            faults["events changed or out of order"].append(f"shown {frame}, stored {stored.get(seq)}")


def _check_turns(verdict: Verdict, by_method: dict[str, list[Json]]) -> None:
    faults, accepted, completed = verdict.faults, by_method["turn/accepted"], by_method["turn/completed"]
    verdict.endings.update(params["stopReason"] for params in completed)
    endings = {params["turnId"]: params for params in completed}
    for events, key in ((accepted, "input"), (by_method["turn/started"], "turnId"), (completed, "turnId")):
        faults["turns started or ended twice"] += _repeated(Counter(params[key] for params in events))
    texts: dict[str, str] = defaultdict(str)
    for params in by_method["item/token"]:
        texts[params["turnId"]] += params["event"]["text"]
    for prompt, turn_id in verdict.ledger.inputs.items():
        if turn_id is None or turn_id not in endings:
            faults["turns without an ending"].append(prompt)
            continue
        ending, text, whole = endings[turn_id], texts[turn_id], whole_text(prompt)
        if text != (whole if ending["stopReason"] == "completed" else whole[: len(text)]):
            faults["events changed or out of order"].append(f"{turn_id} is not what the model said: {text}")
        if ending["stopReason"] == "error" and not ending["retryable"]:
            faults["unexpected errors"].append(f"{turn_id}: {ending['error']}")


def _check_requests(verdict: Verdict, by_method: dict[str, list[Json]]) -> None:
    faults, resolved = verdict.faults, by_method["request/resolved"]
    verdict.outcomes.update(params["outcome"] for params in resolved)
    resolutions = Counter(params["requestId"] for params in resolved)
    for params in by_method["item/tool_request"] + by_method["item/permission_request"]:
        if resolutions[params["event"]["request_id"]] != 1:
            faults["requests without one resolution"].append(params["event"]["request_id"])
    stored = {params.get("answer", {}).get("content") for params in resolved}
    faults["answers lost"] += [answer for answer in verdict.ledger.answers.values() if answer not in stored]
    faults["actuators run twice"] += _repeated(verdict.ledger.actuator_runs)
    for tag, amount in verdict.ledger.sums:
        if amount != (EDITED_SUM if tag in verdict.ledger.edited else MODELS_SUM):
            faults["calls run with unapproved arguments"].append(f"{tag}: sum {amount}")


def _check_results(verdict: Verdict) -> None:
    """The model gets the acknowledged answer, and is never told that an actuator which ran did not."""
    ledger = verdict.ledger
    for tag, whole in ledger.results.items():
        # The result of an edited call comes after a line that tells the model of the edit.
        result = whole.split("\n")[-1] if tag in ledger.edited else whole
        honest = not ledger.actuator_runs[tag] or result.startswith(tag) or "may have run" in result
        if result != ledger.answers.get(tag, result) or not honest:
            verdict.faults["wrong results given to the model"].append(f"{tag}: {result}")


def _repeated(counts: Counter[str]) -> list[str]:
    return [name for name, count in counts.items() if count > 1]


def _tally(counts: Counter[str]) -> str:
    return f"{counts.total()} ({', '.join(f'{count} {name}' for name, count in counts.most_common())})"
