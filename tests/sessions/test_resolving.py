"""How a preset and a caller's choices are joined, with no gateway."""

import pytest

from turngate.access.caller import OPERATOR, Caller
from turngate.protocol.errors import TurngateError
from turngate.protocol.tools import check_tools
from turngate.sessions.machine.choices import NewSession, choose_tools, forked_config, new_config
from turngate.sessions.presets import Presets
from turngate.settings import Catalog, Settings

ANN = Caller("ann")
PAY, LOOK, MINE = {"name": "pay"}, {"name": "look"}, {"name": "pay", "description": "Mine"}


def presets(*tools, **preset):
    settings = Settings(agents={"default": {"tools": list(tools), **preset}})
    return Presets(settings, Catalog(settings))


def create(deployed, caller=OPERATOR, **asked):
    return new_config(deployed, caller, NewSession(**asked), 0)


def put(deployed, config, tools):
    return deployed.resolve(choose_tools(deployed, config, OPERATOR, check_tools(tools)))


def tools(config):
    return [(tool.name, tool.description, tool.approval) for tool in config.tools]


@pytest.mark.parametrize("asking", [presets(PAY | {"approval": True}), presets(PAY, permissions="jan")])
def test_the_operators_own_declaration_asks_for_as_long_as_the_preset_does(asking):
    config = asking.resolve(create(presets(PAY), tools=[MINE | {"approval": False}]))
    assert tools(config) == [("pay", "Mine", True)]
    assert tools(presets(PAY).resolve(config)) == [("pay", "Mine", False)]


def test_a_users_tool_gives_way_to_the_presets_new_one():
    config = create(presets(), ANN, tools=[MINE, LOOK])
    config = presets(PAY | {"executor": "server"}).resolve(config)
    assert [(tool.name, tool.executor) for tool in config.tools] == [("pay", "server"), ("look", "client")]
    assert config.locked_tools == ["pay"]
    assert tools(presets().resolve(config)) == [("look", "", None)]


def test_tools_that_are_read_and_put_back_still_follow_and_removed_ones_stay_out():
    first, later = presets(PAY, LOOK), presets(MINE, LOOK, {"name": "new"})
    assert tools(later.resolve(put(first, create(first), [PAY]))) == [
        ("pay", "Mine", None),
        ("new", "", None),
    ]
    for emptied in (create(first, tools=[]), put(first, create(first), [])):
        assert later.resolve(emptied).tools == []
        assert tools(later.resolve(put(first, emptied, [PAY])))[0] == ("pay", "Mine", None)


def test_a_user_cannot_fork_a_session_whose_preset_has_become_the_operators_alone():
    config = create(presets(), ANN)
    runtimes = {"default": {}, "shell": {"builtins": True, "sandbox": False}}
    settings = Settings(runtimes=runtimes, agents={"default": {"runtime": "shell"}})
    deployed = Presets(settings, Catalog(settings))
    assert forked_config(deployed, config, OPERATOR, 1).runtime == "default"
    with pytest.raises(TurngateError, match="operator alone"):
        forked_config(deployed, config, ANN, 1)


def test_a_deployment_that_a_session_cannot_follow_stops_its_turns_with_the_cause():
    config = create(presets(), ANN, tools=[{"name": f"t{number}"} for number in range(128)])
    with pytest.raises(TurngateError, match="129 tools"):
        presets(PAY).resolve(config)
    with pytest.raises(TurngateError, match=r"preset 'default'.*no attribute 'tenant'"):
        presets(prompt_template="{{attributes.tenant}}").resolve(config)
