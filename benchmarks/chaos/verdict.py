"""Compares what the clients saw with the logs that the gateway holds at the end."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.chaos.ledger import Json, Ledger, View, is_durable
from benchmarks.chaos.model import DELEGATE, EDITED_SUM, MODELS_SUM, round_text, script

EXAMPLES = 3
MAX_ERROR_SHARE = 0.005
MIN_TURNS = 1000
"""A shorter run is allowed as many errors as one of this length."""
FAULTS = (
    "events lost",
    "events doubled",
    "events changed or out of order",
    "words repeated or dropped",
    "subagents not reported once",
    "actuators run twice",
    "calls run with unapproved arguments",
    "turns without an ending",
    "turns started or ended twice",
    "requests without one resolution",
    "answers lost",
    "wrong results given to the model",
    "orphan processes",
    "unexpected errors",
    "turns ending in error, if too many",
)


@dataclass
class Verdict:
    faults: dict[str, list[str]]
    endings: Counter[str]
    outcomes: Counter[str]
    ledger: Ledger
    events: int
    resumptions: Counter[str] = field(default_factory=Counter)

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
            f"ended in error: {self.endings['error'] / max(self.endings.total(), 1):.2%}",
            f"resumptions: {_tally(self.resumptions)}",
            f"requests: {_tally(self.outcomes)}",
            f"actuator runs: {ledger.actuator_runs.total()} ({ledger.mcp_runs} by MCP, {edited} edited)",
            f"events: {self.events} stored, {delivered} delivered",
            f"unsynced pages that power cuts took back: {ledger.pages_discarded}",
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
        _check_log(verdict, session_id, log)
        for frame in log:
            by_method[frame["method"]].append(frame["params"])
    for view in ledger.views:
        _check_view(verdict, view, logs[view.session_id])
    _check_turns(verdict, by_method)
    _check_text(verdict, [frame for log in logs.values() for frame in log])
    _check_requests(verdict, by_method)
    _check_results(verdict)
    verdict.faults["wrong results given to the model"] += malformed
    verdict.faults["orphan processes"] += ledger.orphans
    verdict.faults["unexpected errors"] += ledger.surprises
    return verdict


def _check_log(verdict: Verdict, name: str, log: list[Json]) -> None:
    """`seq` has a gap only where a power cut is noted."""
    for before, frame in zip([0, *(frame["params"]["seq"] for frame in log)], log, strict=False):
        params, rolled_back = frame["params"], frame["method"] == "session/rolledBack"
        if (params["afterSeq"] if rolled_back else params["seq"] - 1) != before:
            verdict.faults["events lost"].append(f"{name}: {params['seq']} follows {before}")


def _check_view(verdict: Verdict, view: View, log: list[Json]) -> None:
    faults, name = verdict.faults, view.session_id
    stored = {frame["params"]["seq"]: frame for frame in log}
    seqs = [frame["params"]["seq"] for frame in view.frames]
    counts, last = Counter(seqs), view.cursor if view.reloaded else max(stored, default=0)
    cuts = [frame["params"] for frame in log if frame["method"] == "session/rolledBack"]
    faults["events lost"] += [
        f"{name} {seq}" for seq in stored if view.after < seq <= last and not counts[seq]
    ]
    faults["events doubled"] += [f"{name} {seq}" for seq, n in counts.items() if n > 1 or seq <= view.after]
    for before, seq, frame in zip([view.after, *seqs], seqs, view.frames, strict=False):
        if any(cut["afterSeq"] < seq < cut["seq"] for cut in cuts):
            if is_durable(frame):
                faults["events lost"].append(f"a power cut took {frame}")
        elif seq < before or stored.get(seq) != frame:
            faults["events changed or out of order"].append(f"shown {frame}, stored {stored.get(seq)}")


def _check_turns(verdict: Verdict, by_method: dict[str, list[Json]]) -> None:
    faults, accepted, completed = verdict.faults, by_method["turn/accepted"], by_method["turn/completed"]
    verdict.endings.update(params["stopReason"] for params in completed)
    endings = {params["turnId"]: params for params in completed}
    for events, key in ((accepted, "input"), (by_method["turn/started"], "turnId"), (completed, "turnId")):
        faults["turns started or ended twice"] += _repeated(Counter(params[key] for params in events))
    errors = [
        f"{params['turnId']}: {params['error']}" for params in completed if params["stopReason"] == "error"
    ]
    if len(errors) >= MAX_ERROR_SHARE * max(len(completed), MIN_TURNS):
        faults["turns ending in error, if too many"] += errors
    for prompt, turn_id in verdict.ledger.inputs.items():
        if turn_id is None or turn_id not in endings:
            faults["turns without an ending"].append(prompt)
            continue
        ending, reports = endings[turn_id], verdict.ledger.reports.get(prompt, 0)
        if ending["stopReason"] == "completed" and reports != prompt.endswith(DELEGATE):
            faults["subagents not reported once"].append(f"{turn_id}: {reports} reports")
        if ending["stopReason"] == "error" and not ending["retryable"]:
            faults["unexpected errors"].append(f"{turn_id}: {ending['error']}")


def _check_text(verdict: Verdict, frames: list[Json]) -> None:
    """Each round has exactly the model's words. Only the last round of a turn that was stopped has fewer."""
    found = verdict.faults["words repeated or dropped"]
    prompts: dict[str, str] = {}
    rounds: dict[str, list[str]] = defaultdict(list)
    for frame in frames:
        params = frame["params"]
        texts = rounds[turn_id := params.get("turnId")]
        match frame["method"]:
            case "turn/accepted":
                prompts[turn_id] = params["input"]
            case "item/step":
                texts.append("")
            case "item/token":
                texts[-1] += params["event"]["text"]
            case "turn/resumed":
                in_text = texts and texts[-1] not in ("", round_text(len(texts) - 1))
                verdict.resumptions["in mid-text" if in_text else "elsewhere"] += 1
            case "turn/completed":
                completed = params["stopReason"] == "completed"
                count = max(len(texts), len(script(prompts[turn_id])) if completed else 0)
                said = [round_text(number) for number in range(count)]
                if said and not completed:
                    said[-1] = said[-1][: len(texts[-1])]
                if texts != said:
                    found.append(f"{turn_id} is not what the model said: {texts}")
    found += verdict.ledger.misquoted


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
    for tag, whole in ledger.results.copy().items():  # The model's thread may still add to it.
        # The result of an edited call comes after a line that tells the model of the edit.
        result = whole.split("\n")[-1] if tag in ledger.edited else whole
        honest = not ledger.actuator_runs[tag] or result.startswith(tag) or "may have run" in result
        if result != ledger.answers.get(tag, result) or not honest:
            verdict.faults["wrong results given to the model"].append(f"{tag}: {result}")


def _repeated(counts: Counter[str]) -> list[str]:
    return [name for name, count in counts.items() if count > 1]


def _tally(counts: Counter[str]) -> str:
    return f"{counts.total()} ({', '.join(f'{count} {name}' for name, count in counts.most_common())})"
