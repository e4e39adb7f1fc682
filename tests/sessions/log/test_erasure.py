"""Delete leaves nothing to read, and an ephemeral session never wrote anything.

SQLite's rows are sealed, so a search for the text alone would always pass. These look for the keys too.
"""

import asyncio
import sqlite3
from contextlib import closing

from tests.support.chat import Problem, said
from tests.support.waiting import until

SECRET = "a-secret-of-the-conversation"


def query(gateway, sql, *values):
    with closing(sqlite3.connect(f"file:{gateway.data_dir / 'store.db'}?mode=ro", uri=True)) as store:
        return [value for (value,) in store.execute(sql, values)]


def sealed_rows(gateway, session_id):
    """The records and the runs of frames that the store has for a session."""
    (number,) = query(gateway, "SELECT number FROM sessions WHERE id = ?", session_id)
    rows = query(gateway, "SELECT value FROM records WHERE session = ?", number)
    return rows + query(gateway, "SELECT frames FROM log WHERE session = ?", number)


def key_of(gateway, session_id):
    (key,) = query(gateway, "SELECT key FROM keys JOIN sessions USING (slot) WHERE id = ?", session_id)
    return key


def on_disk(gateway, pieces):
    """Those of `pieces` that are in any file of the gateway's folder, its log included."""
    files = [path.read_bytes() for path in gateway.folder.rglob("*") if path.is_file()]
    return [piece for piece in pieces if any(piece in content for content in files)]


async def test_delete_ends_the_turns_and_closes_every_stream(gateway, chat, provider):
    request = await chat.ask("click")
    tab = await chat.tab(after=0)
    await tab.call("tool/claim", requestId=request["requestId"], claimKey="k")
    waiting = asyncio.create_task(
        gateway.request("POST", chat.path + "/turns", {"input": "queued", "ifBusy": "queue", "wait": True})
    )
    await tab.wait(lambda: len(tab.all("turn/accepted")) == 2)
    async with gateway.sse(chat.path + "/events") as stream:
        replayed = [await anext(stream) for _ in range(len(tab.events))]
        assert (await gateway.request("DELETE", chat.path)).status_code == 204
        assert await tab.closed() == 4404
        assert replayed + [frame async for frame in stream] == tab.events

    assert [ending["stopReason"] for ending in tab.all("turn/completed")] == ["interrupted"] * 2
    assert [resolved["outcome"] for resolved in tab.all("request/resolved")] == ["unknown"]
    assert tab.events[-1]["method"] == "session/deleted"
    waited = (await waiting).json()
    assert waited.get("stopReason") == "interrupted" or waited["kind"] == "not_found"
    for path in ("", "/messages", "/events", "/tools", f"/turns/{request['turnId']}"):
        assert (await chat.problem(path)).kind == "not_found"
    assert Problem(await gateway.request("DELETE", chat.path)).kind == "not_found"
    assert (await chat.tab()).close_code == 4404
    assert len(provider.requests) == 1


async def test_delete_hangs_up_on_the_model_and_keeps_the_usage(gateway, provider, new_chat):
    chat = await new_chat(gateway, owner="billed")
    await chat.say("hi")
    await chat.hold()
    await chat.delete()
    await until(lambda: provider.requests[1].abandoned)
    usage = (await gateway.get("/v1/usage?owner=billed"))["usage"]
    assert [(row["sessionId"], row["estimated"]) for row in usage] == [(chat.id, False), (chat.id, True)]


async def test_simultaneous_deletes_each_succeed_or_find_nothing(gateway, chat):
    await chat.hold()
    responses = await asyncio.gather(*(gateway.request("DELETE", chat.path) for _ in range(6)))
    assert {204} <= {response.status_code for response in responses} <= {204, 404}


async def delete_one_of_two(own_chat, new_chat):
    """The gateway, what could reveal the deleted session, and the key of the one that is left."""
    chat = await own_chat()
    gateway, neighbour = chat.gateway, await new_chat(chat.gateway)
    await gateway.ok("PATCH", chat.path, {"title": SECRET, "metadata": {SECRET: SECRET}})
    for _ in range(3):
        await chat.say(SECRET, SECRET)
        await neighbour.say("hello")
    await chat.hold(SECRET)

    def keys_on_disk():  # the first sweep, whenever it comes, replaces the journal's key
        journal = query(gateway, "SELECT key FROM keys JOIN journal_keys USING (slot)")
        keys = [key_of(gateway, chat.id), *journal]
        return on_disk(gateway, keys) == keys and keys

    keys = await until(keys_on_disk)
    assert sessions_with_rows(gateway) == 2
    await chat.delete()
    return gateway, [*keys, SECRET.encode()], key_of(gateway, neighbour.id)


def sessions_with_rows(gateway):
    return len(query(gateway, "SELECT session FROM records UNION SELECT session FROM log"))


async def test_a_deleted_sessions_keys_and_rows_leave_the_disk_while_the_gateway_runs(own_chat, new_chat):
    gateway, revealing, neighbours_key = await delete_one_of_two(own_chat, new_chat)
    await until(lambda: not on_disk(gateway, revealing) and sessions_with_rows(gateway) == 1)
    assert on_disk(gateway, [neighbours_key])


async def test_a_clean_stop_finishes_an_erasure_that_a_kill_cut_short(own_chat, new_chat):
    gateway, revealing, neighbours_key = await delete_one_of_two(own_chat, new_chat)
    gateway.kill()
    gateway.start()
    assert gateway.stop() == 0
    assert on_disk(gateway, [*revealing, neighbours_key]) == [neighbours_key]
    assert sessions_with_rows(gateway) == 1


async def test_an_ephemeral_session_works_in_memory_alone_and_ends_at_a_restart(
    gateway, chat, new_chat, provider
):
    ephemeral = await new_chat(gateway, ephemeral=True, title=SECRET)
    await ephemeral.say(SECRET, "noted")
    fork = await ephemeral.fork()
    await gateway.kill_runtimes()
    await ephemeral.say("again")
    assert said(provider.requests[-1].messages) == [
        ("user", SECRET),
        ("assistant", "noted"),
        ("user", "again"),
    ]
    replayed = await ephemeral.tab(after=0)
    assert (await replayed.next("turn/accepted"))["input"] == SECRET

    assert sealed_rows(gateway, chat.id)
    assert sealed_rows(gateway, ephemeral.id) == sealed_rows(gateway, fork.id) == []
    assert on_disk(gateway, [SECRET.encode()]) == []
    gateway.kill()
    gateway.start()
    assert [(await gone.problem()).kind for gone in (ephemeral, fork)] == ["not_found"] * 2
    listed = [session["id"] for session in (await gateway.get("/v1/sessions"))["sessions"]]
    assert chat.id in listed and ephemeral.id not in listed
