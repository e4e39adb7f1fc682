import os

import pytest

from turngate.protocol.errors import StartupError
from turngate.settings import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load settings in an empty folder, from the given `turngate.toml` and variables and nothing else."""
    monkeypatch.chdir(tmp_path)

    def load(toml=None, env=None, **flags):
        monkeypatch.setattr(os, "environ", dict(env or {}))
        if toml is not None:
            (tmp_path / "turngate.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
        return load_settings(**flags)

    return load


@pytest.fixture
def refusal(load):
    """The one line with which start-up stops."""

    def refusal(*args, **kwargs):
        with pytest.raises(StartupError) as caught:
            load(*args, **kwargs)
        assert len(str(caught.value).splitlines()) == 1
        return str(caught.value)

    return refusal
