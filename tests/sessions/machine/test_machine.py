import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from msgspec import Raw

from tests.sessions.machine.branching import BranchingScenario
from tests.sessions.machine.machine import RUNTIMES, SessionScenario
from turngate.sessions.machine.outbox import Outbox
from turngate.sessions.machine.tools.calls import Calls
from turngate.sessions.machine.turns import SessionMachine

SEEDED = settings(
    max_examples=250,
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # add Phase.shrink for a short example of a failure; it takes minutes
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_guarantees_hold_in_any_order_of_events(runtime):
    run_state_machine_as_test(lambda: SessionScenario(runtime), settings=SEEDED)


@pytest.mark.parametrize("runtime", ["answers", "jan"])
def test_they_hold_while_pages_come_and_go_and_turns_are_dropped(runtime):
    run_state_machine_as_test(lambda: BranchingScenario(runtime), settings=settings(SEEDED, max_examples=150))


def skip_a_seq(self, event, log_event=Outbox.event):
    self.seq += getattr(event, "outcome", None) == "timeout"
    log_event(self, event)


def resolve_and_stay_open(self, call, outcome, answer=None, resolve=Calls._resolve):
    request_id = call.request_id
    resolve(self, call, outcome, answer)
    if call.kind == "tool" and outcome == "answered":
        call.request_id = request_id


def release_any_claim(self, call):
    call.claim, call.by_socket, call.lapses_at = None, False, None


def drop_the_cut(self, edit, edit_history=Outbox.edit_history):
    if edit.cut is None:
        edit_history(self, edit)


def edit_only_the_call(self, call, args):
    call.args, call.edited = Raw(args), True


BREAKS = [
    (Calls, "_edit", lambda self, call, args: None, "an unedited call is offered"),
    (Calls, "_edit", edit_only_the_call, "the history has an unedited call"),
    (Outbox, "event", skip_a_seq, "does not follow the last one|seq has a gap"),
    (SessionMachine, "deadline", lambda self: None, "a turn has no ending"),
    (Calls, "cancel_all", lambda self, reason: None, "a request has no resolution"),
    (Calls, "_resolve", resolve_and_stay_open, "resolved twice"),
    (Calls, "_tool_request", lambda self, id, *_: self._pending(id, "tool"), "run twice"),
    (Calls, "_expire_claim", release_any_claim, "run twice|not resolved as unknown"),
    (Calls, "_asked_before", lambda self, asked: None, "offered twice"),
    (Outbox, "edit_history", drop_the_cut, "does not have one result"),
    (Calls, "results", lambda self: {}, "did not run|does not reach the model"),
]


@pytest.mark.parametrize(("owner", "method", "broken", "verdict"), BREAKS, ids=[row[1] for row in BREAKS])
def test_the_machine_notices_a_broken_state_machine(monkeypatch, owner, method, broken, verdict):
    monkeypatch.setattr(owner, method, broken)
    with pytest.raises(AssertionError, match=verdict):
        run_state_machine_as_test(
            lambda: SessionScenario("continue"), settings=settings(SEEDED, max_examples=2000)
        )
