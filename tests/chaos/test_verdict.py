"""Each of the chaos run's checks can fail."""

import copy

import pytest

from benchmarks.chaos.ledger import Ledger, View
from benchmarks.chaos.model import MODELS_SUM, whole_text
from benchmarks.chaos.verdict import judge

ANSWER = "call_1 gave 7"
ACCEPTED = ("turn/accepted", {"input": "hello"})
REQUEST = ("item/tool_request", {"event": {"request_id": "req"}})
RESOLVED = ("request/resolved", {"requestId": "req", "outcome": "answered", "answer": {"content": ANSWER}})
TEXT = ("item/token", {"event": {"text": whole_text("hello")}})
COMPLETED = ("turn/completed", {"stopReason": "completed"})
FAILED = ("turn/completed", {"stopReason": "error", "error": "no", "retryable": False})
SOUND = [ACCEPTED, REQUEST, RESOLVED, TEXT, COMPLETED]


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


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([ACCEPTED, REQUEST, RESOLVED, TEXT], "turns without an ending"),
        ([*SOUND, COMPLETED], "turns started or ended twice"),
        ([ACCEPTED, *SOUND], "turns started or ended twice"),
        ([ACCEPTED, REQUEST, RESOLVED, RESOLVED, TEXT, COMPLETED], "requests without one resolution"),
        ([ACCEPTED, TEXT, COMPLETED], "answers lost"),
        ([ACCEPTED, REQUEST, RESOLVED, COMPLETED], "events changed or out of order"),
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
