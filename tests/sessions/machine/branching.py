"""The same session, while pages come and go and turns are taken back."""

from hypothesis import strategies as st
from hypothesis.stateful import precondition

from tests.sessions.machine.machine import PICKS, TABS, SessionScenario, asked, busy, happening
from tests.sessions.machine.scripted_link import READ
from turngate.protocol.tools import Tool
from turngate.sessions.machine.tools.page_offers import Page

_PAGE_TOOLS = st.sets(st.sampled_from(["click", READ, "undeclared"]))


class BranchingScenario(SessionScenario):
    @happening(tab=TABS.filter(bool), names=_PAGE_TOOLS)
    def open_page(self, tab, names):
        machine = self.host.machine
        tools = {
            name: Tool(name, capability="read" if name == READ else "actuator") for name in sorted(names)
        }
        machine.calls.page_declared(tab, Page(tab, tools))
        if machine.active:
            machine.calls.page_acted(tab, machine.active)
        self.host.command(machine.pages_changed)

    @happening(tab=TABS.filter(bool))
    def close_tab(self, tab):
        machine = self.host.machine
        machine.calls.holder_left(tab)
        if machine.calls.page_left(tab):
            self.host.command(machine.pages_changed)

    @busy
    @happening()
    def navigate(self):
        self.host.command(self.host.machine.calls.expect_page)

    @asked
    @happening(pick=PICKS)
    def claim_and_give_back(self, pick):
        calls, request_id = self.host.machine.calls, self._request(pick)
        self.host.command(lambda: calls.claim(request_id, "unstarted", "third tab", operator=False))
        self.host.commit()
        self.host.command(lambda: calls.release(request_id, "unstarted", operator=False))

    @precondition(lambda self: self.witness.started)
    @happening(pick=PICKS)
    def take_back(self, pick):
        host, witness = self.host, self.witness
        for turn in reversed(list(host.machine.state.turns)):
            host.command(lambda turn=turn: host.machine.stop(turn))
        while host.machine.active:
            host.rest()
        before = host.history()
        turn_ids = witness.started[-1 - pick % len(witness.started) :]
        inputs = [witness.inputs[turn_id] for turn_id in turn_ids]
        kept = next((at for at, message in enumerate(before) if message["content"] in inputs), len(before))

        host.truncate(turn_ids[0])

        assert host.history() == before[:kept], "a truncation does not leave the history as it was then"
        self.start_turn(queue=False, then=())
