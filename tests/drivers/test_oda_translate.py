"""Oda's reasons for ending a turn. Only a plugin of its own can make the real one give most of them."""

import pytest

from turngate.drivers.oda.translate import Translator
from turngate.drivers.translated_turn import TurnFailure


@pytest.mark.parametrize(
    ("cause", "shown"),
    [
        *(({"kind": kind}, kind) for kind in ("user", "parent", "disposed", "legacy")),
        ({"kind": "hook", "reason": "over budget"}, "hook: over budget"),
        (None, "unknown"),
    ],
)
def test_an_aborted_turn_gives_its_kind_and_a_hooks_reason(cause, shown):
    translator = Translator(print, None)
    translator.event("turn/end", {"reason": {"kind": "aborted", "reason": cause}})
    assert translator.failure == TurnFailure(f"the runtime aborted the turn ({shown})")
