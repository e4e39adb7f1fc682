"""Sessions that the first release started from presets, in `store/released/format-1-presets`.

Its presets were `support`, with the prompt "Be kind." and the tools `pay` and `look`, none with `approval`,
and `retired`, whose `pay` had `approval`. The sessions are named by their titles. `custom` has a prompt and
a `pay` of its own, and `bare` has no preset but metadata that looks like one.
"""

import shutil

import pytest

from tests.store.released.make import FOLDER
from tests.support.chat import PAY, Chat, configuration, said
from tests.support.gateway import Gateway
from tests.support.postgres import Postgres
from turngate.store.factory import inspect_store

STORES = FOLDER / "format-1-presets"
SUPPORT = {"system_prompt": "Be kind.", "tools": [PAY, {"name": "look"}, {"name": "gained"}]}


async def inspect_agents(*where):
    async with inspect_store(*where) as store:
        return await store.agents()


@pytest.fixture(params=["sqlite", "postgres"])
def gateway(request, tmp_path, provider):
    gateway = Gateway(tmp_path, configuration(provider) | {"agents": {"support": SUPPORT}})
    if request.param == "sqlite":
        gateway.data_dir.mkdir()
        shutil.copy(STORES / "sqlite.db", gateway.data_dir / "store.db")
        yield gateway
        return
    with Postgres() as postgres:
        url = gateway.config["database_url"] = postgres.new_database()
        dump = shutil.copy(STORES / "postgres.sql", postgres.folder)
        postgres.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, url)
        yield gateway


async def test_they_ask_for_an_approval_that_their_preset_has_since_gained(gateway, provider):
    where = gateway.data_dir, gateway.config.get("database_url")
    assert await inspect_agents(*where) == []
    with gateway:
        assert "presets that are not configured (retired)" in gateway.log
        assert await inspect_agents(*where) == ["retired", "support"]
        listed = (await gateway.get("/v1/sessions?agent=support"))["sessions"]
        assert [session["title"] for session in listed] == ["custom", "plain"]
        everyone = (await gateway.get("/v1/sessions"))["sessions"]
        chats = {session["title"]: Chat(gateway, provider, session["id"]) for session in everyone}
        for title, prompt in (("retired", "Be gone."), ("custom", "My own."), ("plain", "Be kind.")):
            assert ((await chats[title].ask("pay"))["kind"], provider.requests[-1].system) == (
                "permission",
                prompt,
            )
            await chats[title].call("turn/interrupt")
        assert said(provider.requests[-1].messages)[:2] == [("user", "Hello"), ("assistant", "Hi")]
        assert provider.requests[-1].tools == ["host__pay", "host__look", "host__gained"]

        await gateway.ok("PATCH", chats["bare"].path, {"agent": "support", "attributes": {"tenant": "acme"}})
        await chats["bare"].say("Hello")
        ledger = (await gateway.get("/v1/usage"))["usage"]
        assert (ledger[0]["attributes"], ledger[-1]["attributes"]) == ({}, {"tenant": "acme"})
        assert len((await gateway.get("/v1/sessions?agent=support"))["sessions"]) == 3


async def test_one_that_is_not_read_until_a_later_deployment_still_follows(gateway):
    with gateway:
        pass
    gateway.config["agents"] = {"support": {"system_prompt": "Be brief.", "model": "main/larger"}}
    with gateway:
        custom, plain = (await gateway.get("/v1/sessions?agent=support"))["sessions"]
    assert (plain["systemPrompt"], custom["systemPrompt"]) == ("Be brief.", "My own.")
    assert (plain["model"], "host__look" in plain["advertised"]) == ("main/larger", False)
