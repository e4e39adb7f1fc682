import pytest
from msgspec import UNSET

from turngate.access.caller import OPERATOR, Caller
from turngate.protocol.errors import TurngateError
from turngate.sessions.machine.choices import NewSession, new_config
from turngate.sessions.presets import Presets
from turngate.settings import Catalog, Settings

ANN = Caller("ann")


def create(caller, presets, agent=UNSET, **auth):
    settings = Settings(agents={name: {} for name in presets}, auth=auth)
    return new_config(Presets(settings, Catalog(settings)), caller, NewSession(agent=agent), 0).agent


def test_where_presets_exist_a_user_must_start_one():
    with pytest.raises(TurngateError, match=r"must start a preset \(support\)") as refusal:
        create(ANN, ["support"])
    assert refusal.value.status == 403
    assert create(ANN, ["support"], "support") == "support"
    assert create(ANN, ["support", "default"]) == "default"
    assert create(ANN, ["support"], custom_sessions=True) is None
    assert create(ANN, []) is None
    assert create(OPERATOR, ["support"]) is None
