"""Each of the chaos run's checks can fail."""

import copy

import pytest

from benchmarks.chaos.ledger import Ledger, View
from benchmarks.chaos.model import MODELS_SUM, round_text, script
from benchmarks.chaos.verdict import judge

ANSWER = "call_1 gave 7"
ACCEPTED = ("turn/accepted", {"input": "hello", "at": "noon"})
REQUEST = ("item/tool_request", {"event": {"request_id": "req"}})
RESOLVED = ("request/resolved", {"requestId": "req", "outcome": "answered", "answer": {"content": ANSWER}})
STEP = ("item/step", {})
ROUNDS = [(STEP, ("item/token", {"event": {"text": round_text(n)}})) for n in range(len(script("hello")))]
TEXT = [event for events in ROUNDS for event in events]
COMPLETED = ("turn/completed", {"stopReason": "completed"})
FAILED = ("turn/completed", {"stopReason": "error", "error": "no", "retryable": False})
SOUND = [ACCEPTED, REQUEST, RESOLVED, *TEXT, COMPLETED]


def faults(events=SOUND, spoil=lambda ledger: None):
    log = [
        {"method": method, "params": {"seq": seq, "turnId": "turn", **params}}
        for seq, (method, params) in enumerate(events, 1)
    ]
    ledger = Ledger([View("session", 0, copy.deepcopy(log))], {"hello": "turn"})
    ledger.actuator_ran({"tag": "call_1", "sum": MODELS_SUM})
    ledger.answers["call_1"] = ledger.results["call_1"] = ANSWER
    spoil(ledger)
    return [name for name, found in judge(ledger, {"session": log}, []).faults.items() if found]


def test_a_sound_run_has_no_faults():
    assert faults() == []


def test_a_power_cut_may_take_only_what_streams():
    def shown_before_the_cut(**params):
        frame = {"method": "item/any", "params": {"seq": len(SOUND) + 1, **params}}
        return lambda ledger: ledger.views.append(View("session", len(SOUND), [frame], reloaded=True))

    events = [*SOUND, ("session/rolledBack", {"seq": 1000, "afterSeq": len(SOUND)})]
    assert faults(events, shown_before_the_cut()) == []
    assert faults(events, shown_before_the_cut(at="noon")) == ["events lost"]


def test_five_errors_in_a_thousand_turns_are_too_many():
    lost = [("turn/completed", FAILED[1] | {"turnId": f"turn {n}", "retryable": True}) for n in range(5)]
    assert faults([*SOUND, *lost[:4]]) == []
    assert faults([*SOUND, *lost]) == ["turns ending in error, if too many"]


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([ACCEPTED, REQUEST, RESOLVED, *TEXT], "turns without an ending"),
        ([*SOUND, COMPLETED], "turns started or ended twice"),
        ([ACCEPTED, *SOUND], "turns started or ended twice"),
        ([ACCEPTED, REQUEST, RESOLVED, RESOLVED, *TEXT, COMPLETED], "requests without one resolution"),
        ([ACCEPTED, *TEXT, COMPLETED], "answers lost"),
        ([ACCEPTED, REQUEST, RESOLVED, COMPLETED], "words repeated or dropped"),
        ([ACCEPTED, REQUEST, RESOLVED, *TEXT[:-1], COMPLETED], "words repeated or dropped"),
        ([ACCEPTED, REQUEST, RESOLVED, *TEXT, TEXT[-1], COMPLETED], "words repeated or dropped"),
        ([*SOUND, ("session/reset", {"seq": 99})], "events lost"),
        ([ACCEPTED, REQUEST, RESOLVED, FAILED], "unexpected errors"),
    ],
)
def test_a_faulty_log_is_noticed(events, fault):
    assert faults(events) == [fault]


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda ledger: ledger.views[0].frames.pop(), "events lost"),
        (lambda ledger: ledger.views[0].frames.append(ledger.views[0].frames[-1]), "events doubled"),
        (lambda ledger: ledger.views[0].frames.reverse(), "events changed or out of order"),
        (lambda ledger: ledger.views[0].frames[1].update(method="other"), "events changed or out of order"),
        (lambda ledger: ledger.misquoted.append("other words"), "words repeated or dropped"),
        (lambda ledger: ledger.reports.update(hello=1), "subagents not reported once"),
        (lambda ledger: ledger.actuator_runs.update(["call_1"]), "actuators run twice"),
        (lambda ledger: ledger.edited.add("call_1"), "calls run with unapproved arguments"),
        (lambda ledger: ledger.results.update(call_1="call_1 gave 8"), "wrong results given to the model"),
        (
            lambda ledger: (ledger.answers.clear(), ledger.results.update(call_1="it was not run")),
            "wrong results given to the model",
        ),
    ],
)
def test_a_wronged_client_or_model_is_noticed(spoil, fault):
    assert faults(spoil=spoil) == [fault]
