"""One session under any order of commands, runtime reports, deadlines, commits and crashes."""

import itertools
import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.sessions.machine.host import Host
from tests.sessions.machine.scripted_link import DELEGATE, OWN, READ, ScriptedLink
from tests.sessions.machine.witness import Witness
from turngate.drivers.base import Capabilities
from turngate.protocol.log_events import RequestAnswer
from turngate.protocol.tools import Answer, Tool
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import TurnInput
from turngate.settings import Limits

LIMITS = Limits(claim_grace=10, tool_timeout=100, permission_timeout=100, turn_timeout=500, steps_per_turn=6)
TOOLS = [Tool("click"), Tool(READ, capability="read"), Tool("pay", approval=True)]
RUNTIMES = {
    "continue": Capabilities(history=True, continue_turns=True),
    "answers": Capabilities(history=True, continue_turns=True, continue_answers=True),
    "history": Capabilities(history=True),
    "jan": Capabilities(),
    "no-interrupt": Capabilities(interrupt=False),
}

_CALLS = st.sampled_from(["click", "pay", READ, "pay", "click", READ, OWN, DELEGATE, "undeclared"])
TABS = st.sampled_from(["first tab", "second tab", None])
"""None is a caller over REST."""
PICKS = st.integers(0, 3)


_AFTERMATHS = st.sampled_from(
    [
        ("rest", "commit"),
        ("rest",),
        ("commit",),
        (),
        *(("move",) * count for count in (1, 2, 3, 5, 7)),
        *(
            ("commit", crash, *("move",) * count)
            for crash in ("kill_runtime", "restart")
            for count in range(3)
        ),
    ]
)


def happening(**arguments):
    """A rule, and what the host does before the next. Crashes come often, to land in the narrow windows."""

    def decorate(change):
        def happen(self, then, **given):
            change(self, **given)
            for action in then:
                getattr(self.host, action)()

        happen.__name__ = change.__name__
        return rule(then=_AFTERMATHS, **arguments)(happen)

    return decorate


busy = precondition(lambda self: self.host.machine.active)
asked = precondition(lambda self: self.witness.requests)


class SessionScenario(RuleBasedStateMachine):
    def __init__(self, runtime):
        super().__init__()
        capabilities = RUNTIMES[runtime]
        self.witness = witness = Witness()
        self.numbers = itertools.count(1)
        self.host = Host(
            Config("default", "model", 0, tools=TOOLS),
            LIMITS,
            capabilities,
            lambda history: ScriptedLink(capabilities, history, self._model, witness.ran),
            witness.publish,
        )

    @initialize(rounds=st.lists(st.lists(_CALLS, min_size=1, max_size=3), min_size=1, max_size=3))
    def script_the_model(self, rounds):
        self.rounds = itertools.cycle([*rounds, []])
        self.start_turn(queue=False, then=("rest", "commit"))

    def _model(self, history):
        """Call ids come again in every round, as they do from some providers."""
        self.witness.model_reads(history)
        return [(f"call_{i}", tool, next(self.numbers)) for i, tool in enumerate(next(self.rounds))]

    def _request(self, pick):
        """Mostly one that is open; otherwise the newest, however stale."""
        return [*self.witness.open, next(reversed(self.witness.requests))][
            pick % (len(self.witness.open) + 1)
        ]

    @happening(queue=st.booleans())
    def start_turn(self, queue):
        given = TurnInput(f"input {next(self.numbers)}")
        self.host.command(lambda: self.host.machine.accept(given, queue=queue, metered=False))

    @busy
    @happening()
    def steer(self):
        self.host.command(lambda: self.host.machine.steer(f"steer {next(self.numbers)}"))

    @busy
    @happening(pick=PICKS)
    def interrupt(self, pick):
        turns = self.host.machine.state.turns
        self.host.command(lambda: self.host.machine.stop(turns[pick % len(turns)]))

    @asked
    @happening(pick=PICKS, tab=TABS)
    def claim(self, pick, tab):
        request_id = self._request(pick)
        key = f"{tab} {request_id}"

        def claim():
            self.host.machine.calls.check_page(request_id, tab)
            self.host.machine.calls.claim(request_id, key, tab, operator=False)

        self.host.command(claim, then=lambda: self.witness.granted(request_id, key))

    @asked
    @happening(pick=PICKS, tab=TABS)
    def answer(self, pick, tab):
        request_id, answer = self._request(pick), Answer(f"result {next(self.numbers)}", False)
        key = f"{tab} {request_id}"
        self.host.command(lambda: self.host.machine.calls.answer(request_id, answer, key, operator=False))

    @asked
    @happening(
        pick=PICKS, decision=st.sampled_from(["allow_once", "deny", "allow_always"]), edit=st.booleans()
    )
    def decide(self, pick, decision, edit):
        request_id = self._request(pick)
        request, args = self.witness.requests[request_id], None
        if edit and decision != "deny" and request["tool_name"] != OWN:
            args = request["args"] | {"edit": next(self.numbers)}
        answer = RequestAnswer(decision=decision, args=args)
        self.host.command(lambda: self.host.machine.calls.decide({request_id: answer}))

    @asked
    @happening(tab=TABS.filter(bool))
    def close_tab(self, tab):
        self.host.machine.calls.holder_left(tab)

    @busy
    @happening(seconds=st.sampled_from([11, 1, 101, 501]))
    def wait(self, seconds):
        self.host.wait(seconds)

    @precondition(lambda self: self.host.link)
    @happening()
    def provider_fails(self):
        self.host.link.fail()

    @happening()
    def kill_runtime(self):
        self.host.kill_runtime()

    @happening()
    def kill_gateway(self):
        self.host.restart()

    @rule()
    def clients_leave(self):
        """With nobody there, every turn still ends, and the next one is given a sound history."""
        host = self.host
        self.start_turn(queue=True, then=())
        for _ in range(len(host.machine.state.turns) * (LIMITS.steps_per_turn + 2) * 4):
            if host.machine.active:
                host.rest()
                host.wait(LIMITS.tool_timeout)
        history = host.history()
        self.witness.check_settled()
        self.witness.check_history(history)
        self.witness.check_edits(history)

    def teardown(self):
        if sys.exception() is None:
            self.clients_leave()
