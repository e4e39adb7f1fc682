"""Sessions whose runtime or provider has a new name."""

import pytest

from tests.support.gateway import KEY, provider_config
from tests.support.postgres import Postgres
from tests.support.provider import Provider
from tests.support.waiting import until


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    if request.param == "sqlite":
        yield {}
        return
    with Postgres() as postgres:
        yield {"database_url": postgres.new_database(), "node_url": "http://127.0.0.1:1"}


@pytest.fixture
def provider():
    """It is this test's own, because the doctor sends it an empty request."""
    with Provider() as provider:
        yield provider


def run(gateway, *arguments):
    done = gateway.run(*arguments)
    return done.returncode, done.stdout + done.stderr


async def test_start_up_and_the_doctor_name_the_command_that_moves_them(store, provider, start_gateway):
    provider.respond = lambda request: "fine"
    common = {**store, "auth": {"api_keys": [KEY]}}
    gateway = start_gateway(provider_config(provider) | common)
    ids = [(await gateway.create())["id"], (await gateway.create(model="main/other"))["id"]]
    await gateway.turn(ids[0], "remember me")
    gateway.stop()
    (gateway.data_dir / "runtimes/default/home/saved").write_text("the runtime's own")

    providers = {"new": gateway.config["providers"]["main"]}
    gateway.config = common | {"model": "new/scripted", "providers": providers, "runtimes": {"main": {}}}
    advice = ["`turngate rename runtime default NEW`", "`turngate rename provider main NEW`"]
    code, said = run(gateway, "doctor")
    assert code == 1 and "2 of the sessions" in said and all(command in said for command in advice)
    gateway.start()
    await until(lambda: all(command in gateway.log for command in advice))
    await gateway.request("GET", f"/v1/sessions/{ids[0]}")
    code, said = run(gateway, "rename", "provider", "main", "new")
    assert code == 1 and ("running nodes hold 1 more" if store else "another gateway is using") in said
    gateway.stop()

    assert "choose from main" in run(gateway, "rename", "runtime", "default", "mian")[1]
    assert "Moved 2 sessions" in run(gateway, "rename", "runtime", "default", "main")[1]
    assert run(gateway, "rename", "provider", "main", "new")[0] == 0
    assert (gateway.data_dir / "runtimes/main/home/saved").exists()
    gateway.start()
    for session_id in ids:
        assert (await gateway.turn(session_id, "again"))["stopReason"] == "completed"
    assert provider.requests[-2].texts("user") == ["remember me", "again"]
    assert [(await gateway.get(f"/v1/sessions/{it}"))["model"] for it in ids] == ["new/scripted", "new/other"]
    assert gateway.log.count(advice[0]) == 1
