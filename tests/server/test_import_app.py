"""`turngate serve MODULE:NAME`, and `doctor` with the same argument."""

import sys

import pytest

from tests.support.gateway import Gateway
from turngate.doctor import run_doctor
from turngate.protocol.errors import StartupError
from turngate.server.import_app import import_app

READS_FILE = "import turngate\ngateway = turngate.create_app()\n"
OWN_SETTINGS = """import fastapi, turngate
gateway = turngate.create_app(turngate.Settings(port=1, auth={"custom_sessions": True}, agents={"own": {}}))
app = fastapi.FastAPI()
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield (tmp_path / "myapp.py").write_text
    sys.modules.pop("myapp", None)


def test_flags_come_before_the_file_that_the_app_reads(write, tmp_path):
    write(READS_FILE)
    (tmp_path / "turngate.toml").write_text("this is never read")
    (tmp_path / "other.toml").write_text('model = "missing/model"\nport = 1\n[agents.other]')
    settings = import_app(
        "myapp:gateway", tmp_path / "other.toml", model="demo/echo", port=None
    ).state.settings
    assert (settings.model, settings.port, list(settings.agents)) == ("demo/echo", 1, ["other"])


async def test_flags_apply_to_settings_that_the_app_builds(write, tmp_path):
    write(OWN_SETTINGS)
    with Gateway(tmp_path, args=["myapp:gateway", "--keyless", "--port=0"]) as gateway:
        assert gateway.port != 1 and gateway.data_dir.exists()
        assert (await gateway.create(agent="own", token=None))["agent"] == "own"
        assert await gateway.create(token=await gateway.token("ann"))


@pytest.mark.parametrize(
    ("name", "flags", "said"),
    [
        ("myapp", {}, "is not MODULE:NAME"),
        ("myapp.py:gateway", {}, "write myapp:gateway"),
        ("other:gateway", {}, "there is no module 'other'"),
        ("myapp:gate", {}, r"does not exist; did you mean myapp:gateway\?"),
        ("myapp:app", {}, "mounts the gateway is served with uvicorn"),
        ("myapp:gateway", {"config": "other.toml"}, "--config has no effect"),
        ("myapp:gateway", {"host": "0.0.0.0", "keyless": True}, "keyless is for development"),
    ],
)
def test_a_mistake_is_named(write, name, flags, said):
    write(OWN_SETTINGS)
    with pytest.raises(StartupError, match=said):
        import_app(name, **{"config": None} | flags)


def test_doctor_shows_an_import_errors_traceback_and_checks_the_tools_names(write, tmp_path, capsys):
    write("import a_missing_library\n")
    assert run_doctor(None, app="myapp:gateway") == 1
    out, err = capsys.readouterr()
    assert "FAIL  configuration: cannot import myapp: ModuleNotFoundError" in out
    assert 'myapp.py", line 1' in err

    write(READS_FILE)
    (tmp_path / "turngate.toml").write_text('[agents.shop]\nserver_tools = ["refund"]')
    assert run_doctor(None, app="myapp:gateway") == 1
    assert "FAIL  application: agents.shop.server_tools: no tool 'refund'" in capsys.readouterr().out
