"""A store of every released format opens whole and carries on. `store/released/make.py` adds the next."""

import json
import shutil

import pytest

from tests.store.released.make import FOLDER, on_postgres, snapshot
from tests.support.chat import Chat, configuration, said
from tests.support.gateway import Gateway
from tests.support.postgres import Postgres
from turngate.store.backup import restore

RELEASED_FORMATS = (1,)
STORES = sorted(FOLDER.glob("*/store.*"))


def as_far_as(known, value):
    """`value` without the fields that were added after `known` was written."""
    if isinstance(known, dict) and isinstance(value, dict):
        return {key: as_far_as(known[key], value[key]) for key in known.keys() & value.keys()}
    if isinstance(known, list) and isinstance(value, list):
        return [*map(as_far_as, known, value), *value[len(known) :]]
    return value


def test_every_released_format_has_a_store_on_both_databases():
    wanted = {f"{prefix}format-{number}" for number in RELEASED_FORMATS for prefix in ("", "postgres-")}
    assert wanted <= {store.parent.name for store in STORES}


@pytest.fixture
def gateway(store, tmp_path, provider):
    """A gateway on a copy of the store, not yet started."""
    if store.suffix == ".db":
        gateway = Gateway(tmp_path, configuration(provider))
        gateway.data_dir.mkdir()
        shutil.copy(store, gateway.data_dir)
        yield gateway
        return
    with Postgres() as postgres:
        url = postgres.new_database()
        postgres.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", shutil.copy(store, postgres.folder), url)
        yield Gateway(tmp_path, on_postgres(configuration(provider), url))


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.parent.name)
async def test_it_opens_whole_and_carries_on(store, gateway, provider):
    then = json.loads(store.with_name("shown.json").read_text())
    ids = {name: then[name]["session"]["id"] for name in ("finished", "fork", "waiting")}
    finished, fork, waiting = (Chat(gateway, provider, session_id) for session_id in ids.values())

    with gateway:
        now = await snapshot(gateway, ids)
        stored = then["waiting"]["session"]["seq"]  # the open turn is being restored, and logs that
        now["waiting"]["session"]["seq"], now["waiting"]["events"][stored:] = stored, []
        now["waiting"]["session"]["updatedAt"] = then["waiting"]["session"]["updatedAt"]
        assert as_far_as(then, now) == then
        listed = await gateway.get("/v1/sessions?owner=ann&metadata.team=red")
        assert [session["id"] for session in listed["sessions"]] == [fork.id, finished.id]
        found = (await gateway.get("/v1/sessions?q=DÅ+hej"))["sessions"]
        assert (finished.id, "Hello") in [(session["id"], session["preview"]) for session in found]
        summed = (await gateway.get("/v1/usage/summary?groupBy=model"))["groups"]
        entries = (await gateway.get("/v1/usage"))["usage"]
        assert sum(group["totalTokens"] for group in summed) == sum(e["totalTokens"] for e in entries) > 0
        assert (await finished.say("Hello", idempotencyKey="hello"))["text"] == "Hej då"

        gateway.kill()  # What follows reads the open turn from its migrated records.
        gateway.start()
        named = {"requestId": then["waiting"]["session"]["pending"][0]["requestId"]}
        assert (await waiting.refused("tool/claim", **named, claimKey="rival")).kind == "claimed"
        await waiting.call("tool/respond", **named, content="clicked", claimKey="the-claim")
        await waiting.say("Last", ifBusy="queue")
        assert [request.prompt for request in provider.requests] == ["Gently", "And then?", "Last"]
        assert provider.requests[0].results == ["clicked"]
        await waiting.check_log()

        await fork.say("More")
        assert said(provider.requests[-1].messages) == [*said(then["fork"]["messages"]), ("user", "More")]
        assert (await finished.ask("pay"))["kind"] == "tool"
        assert provider.requests[-1].system == "Be terse."
        assert said(provider.requests[-1].messages)[:-1] == said(then["finished"]["messages"])


async def test_a_dump_made_as_the_first_release_said_restores_whole(tmp_path, provider, monkeypatch):
    store = FOLDER / "postgres-format-1/store.sql"
    then = json.loads(store.with_name("shown.json").read_text())
    with Postgres() as postgres:
        old, new = postgres.new_database(), postgres.new_database()
        postgres.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", shutil.copy(store, postgres.folder), old)
        postgres.run("pg_dump", "--format=custom", "--schema=turngate", "--file=backup.dump", old)
        gateway = Gateway(tmp_path, on_postgres(configuration(provider), new))
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(postgres.programs))
            await restore(gateway.data_dir, new, postgres.folder / "backup.dump")

        with gateway:
            for name in ("finished", "fork", "waiting"):
                chat = Chat(gateway, provider, then[name]["session"]["id"])
                assert (await chat.events())[: len(then[name]["events"])] == then[name]["events"]
                await chat.say("More", "Done", ifBusy="queue")
                now, before = said(await chat.messages()), said(then[name]["messages"])
                assert [message for message in now if message in before] == before
                assert now[-2:] == [("user", "More"), ("assistant", "Done")]
            assert [request.prompt for request in provider.requests] == ["More"] * 3
            assert len((await gateway.get("/v1/sessions?owner=ann&metadata.team=red"))["sessions"]) == 2
            usage = (await gateway.get("/v1/usage"))["usage"]
            assert as_far_as(then["usage"], usage[: len(then["usage"])]) == then["usage"]
