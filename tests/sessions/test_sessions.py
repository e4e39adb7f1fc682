"""Creating, reading, changing and listing sessions."""

import asyncio
from datetime import UTC, datetime

from tests.support.chat import Problem

SESSIONS = "/v1/sessions"


async def listed(gateway, **query):
    return [session["id"] for session in (await gateway.get(SESSIONS, params=query))["sessions"]]


async def test_a_session_needs_no_body(gateway):
    response = await gateway.request("POST", SESSIONS)
    session = response.json()
    assert response.status_code == 201
    expected = {
        **dict.fromkeys(("agent", "title", "owner", "activeTurnId", "systemPrompt")),
        **{name: [] for name in ("tools", "advertised", "toolSpecs", "pending", "scheduledTurns")},
        "runtime": "default",
        "model": "main/scripted",
        "status": "idle",
        "metadata": {},
        "seq": 0,
        "usage": dict.fromkeys(
            (
                "promptTokens",
                "completionTokens",
                "totalTokens",
                "cachedTokens",
                "reasoningTokens",
                "cacheWriteTokens",
            ),
            0,
        ),
        "modelSettings": {},
    }
    assert {name: session[name] for name in expected} == expected
    assert datetime.fromisoformat(session["createdAt"]).tzinfo == UTC
    assert await gateway.get(f"{SESSIONS}/{session['id']}") == session


async def test_what_was_chosen_is_kept_and_reaches_the_model(gateway, provider, new_chat):
    chosen = {"model": "main/larger", "systemPrompt": "Be terse.", "title": "Ünï", "metadata": {"a": [1]}}
    chat = await new_chat(gateway, **chosen, owner="ann")
    assert (await chat.get()).items() >= {**chosen, "owner": "ann"}.items()
    await chat.say("hi")
    assert (provider.requests[0].model, provider.requests[0].system) == ("larger", "Be terse.")
    assert "Be terse." not in str([await chat.events(), await chat.messages()])


async def test_the_status_follows_the_turn(chat):
    turn_id, gate = await chat.hold()
    assert (await chat.get()).items() >= {"status": "running", "activeTurnId": turn_id}.items()
    gate.open()
    await chat.ended(turn_id)
    idle = await chat.get()
    assert (idle["status"], idle["activeTurnId"], idle["usage"]["totalTokens"]) == ("idle", None, 15)
    assert idle["seq"] == len(await chat.events())
    await chat.ask("click")
    assert (await chat.get())["status"] == "waiting"


async def test_a_patch_changes_only_what_it_names_and_tells_every_tab(gateway, new_chat):
    chat = await new_chat(gateway, title="old", metadata={"a": 1})
    tab = await chat.tab()
    for patch, title, metadata in [
        ({"title": "new"}, "new", {"a": 1}),
        ({"metadata": {"b": 2}}, "new", {"b": 2}),
        ({"title": None}, None, {"b": 2}),
    ]:
        session = await gateway.ok("PATCH", chat.path, patch)
        assert (session["title"], session["metadata"]) == (title, metadata)
        told = await tab.next("session/updated")
        assert {name: told[name] for name in told.keys() & {"title", "metadata"}} == patch
    assert await gateway.ok("PATCH", chat.path, {}) == session


async def test_the_list_puts_the_most_recently_active_first(gateway, new_chat):
    first, second, third = [await new_chat(gateway, owner="order") for _ in range(3)]
    assert await listed(gateway, owner="order") == [third.id, second.id, first.id]
    await first.say("hi")
    await second.get()
    assert await listed(gateway, owner="order") == [first.id, third.id, second.id]
    await third.delete()
    assert (await gateway.get(SESSIONS, params={"owner": "order"})) == {
        "sessions": [await first.get(), await second.get()],
        "nextCursor": None,
    }


async def test_pages_hold_each_session_once(gateway):
    made = await asyncio.gather(*(gateway.create(owner="pages") for _ in range(6)))
    pages, cursor = [], ""
    while cursor is not None:
        page = await gateway.get(SESSIONS, params={"owner": "pages", "limit": 2, "cursor": cursor})
        pages.append([session["id"] for session in page["sessions"]])
        cursor = page["nextCursor"]
    assert [len(page) for page in pages] == [2, 2, 2]
    assert {name for page in pages for name in page} == {session["id"] for session in made}


async def test_metadata_filters_match_whole_values_and_follow_a_patch(gateway):
    odd = "50% of a_b' OR 1=1 --é"
    one = (await gateway.create(metadata={"team": "red", "n": 7, "on": True, "a.b": odd}))["id"]
    two = (await gateway.create(metadata={"team": "red", "n": 8}))["id"]
    for filters, expected in [
        ({"team": "red"}, [two, one]),
        ({"team": "red", "n": "7"}, [one]),
        ({"on": "true"}, [one]),
        ({"a.b": odd}, [one]),
        ({"team": "re"}, []),
        ({"team": "%"}, []),
        ({"absent": "red"}, []),
    ]:
        assert await listed(gateway, **{f"metadata.{k}": v for k, v in filters.items()}) == expected, filters
    await gateway.ok("PATCH", f"{SESSIONS}/{two}", {"metadata": {"team": "blue"}})
    assert await listed(gateway, **{"metadata.team": "red"}) == [one]
    assert await listed(gateway, **{"metadata.team": "blue"}) == [two]


async def test_a_filter_that_the_list_does_not_know_is_refused_rather_than_ignored(gateway):
    for query, named in [
        ("ownr=ann", "ownr"),
        ("metadata[team]=red", "metadata[team]"),
        ("limit=0", "limit"),
    ]:
        problem = Problem(await gateway.request("GET", f"{SESSIONS}?{query}"))
        assert (problem.status, problem.kind) == (422, "invalid_request")
        assert named in problem.message
    assert Problem(await gateway.request("GET", f"{SESSIONS}?cursor=nonsense")).kind == "bad_cursor"


async def test_metadata_over_the_limit_changes_nothing(gateway, new_chat):
    chat = await new_chat(gateway, title="kept")
    body = {"title": "lost", "metadata": {"big": "x" * 16 * 1024}}
    for method, path in [("POST", SESSIONS), ("PATCH", chat.path)]:
        problem = Problem(await gateway.request(method, path, body))
        assert (problem.status, problem.kind) == (413, "too_large")
        assert "metadata" in problem.message
    assert (await chat.get()).items() >= {"title": "kept", "metadata": {}, "seq": 0}.items()
