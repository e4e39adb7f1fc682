"""Orders of events that are too rare to leave to the machine's choice."""

import pytest

from tests.sessions.machine.machine import SessionScenario


@pytest.mark.parametrize("crash", ["kill_runtime", "restart"])
@pytest.mark.parametrize("moves", range(7))
def test_a_stored_answer_survives_an_interrupt_while_the_turn_is_resumed(crash, moves):
    machine = SessionScenario("continue")
    machine.script_the_model(rounds=[["click"]])
    machine.claim(pick=0, tab="first tab", then=("commit",))
    machine.answer(pick=0, tab="first tab", then=("commit", crash, *("move",) * moves))
    machine.interrupt(pick=0, then=("rest",))
    machine.clients_leave()
    assert "result 3" in [message["content"] for message in machine.host.history()]
