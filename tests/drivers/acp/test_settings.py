"""Mistakes in an `acp` runtime's settings, and the profiles."""

import pytest
from pydantic import ValidationError

from turngate.drivers.acp.profile import PLACEHOLDERS, load_profile, profile_names
from turngate.drivers.factory import make_driver
from turngate.protocol.errors import StartupError
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.settings import Settings

OWN = {"command": ["true"], "builtins": True}


@pytest.mark.parametrize(
    ("runtime", "words"),
    [
        ({}, r"profile \(claude, codex, opencode\) or runtimes.r.command"),
        ({"profile": "../x"}, "there is no '../x'"),
        ({"profile": "claude"}, "npm install -g @agentclientprotocol/claude-agent-acp@"),
        ({"command": ["true"]}, "builtins = true"),
        (OWN | {"env": {"A": "{{modle}}"}}, "env.A: unknown placeholder 'modle'"),
        (OWN | {"home": "missing"}, "home: .*missing is not a folder"),
        (OWN | {"mounts": ["missing"]}, "mounts: .*missing does not exist"),
        (OWN | {"mounts": ["/"]}, "the gateway's own files"),
        ({"kind": "jan", "profile": "codex"}, "profile is only for kind 'acp'"),
        ({"kind": "oda", "sandbox": True}, "sandbox is only for"),
        ({"profile": "codex", "sandbox": False, "mounts": ["/usr"]}, "mounts is only for a sandbox"),
        ({"kind": "python", "agent": "a:b", "env": {"A": "{{model}}"}}, "is a placeholder"),
    ],
)
def test_a_mistake_is_named(tmp_path, runtime, words):
    with pytest.raises((StartupError, ValidationError), match=words):
        make_driver("r", Settings(data_dir=tmp_path, runtimes={"r": {"kind": "acp", **runtime}})).check()


def test_an_agent_is_sandboxed_even_without_its_own_tools():
    runtimes = Settings(runtimes={"agent": {"kind": "acp", "profile": "codex"}, "plain": {}}).runtimes
    assert [runtime.sandboxed for runtime in runtimes.values()] == [True, False]


@pytest.mark.parametrize("name", profile_names())
def test_every_form_of_a_profile_is_filled_in_whatever_a_value_holds(name):
    values = dict.fromkeys(PLACEHOLDERS, 'quote"d')
    for api in PROVIDER_APIS:
        forms = [load_profile(name, builtins=builtins, api=api) for builtins in (True, False)]
        assert forms[0] != forms[1]
        for profile in forms:
            files = b"".join(profile.filled_files(values).values()).decode()
            assert 'quote"d' not in files
            assert "{{" not in files + str(profile.filled_env(values))
