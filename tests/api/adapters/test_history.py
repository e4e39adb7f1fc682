"""The model sees what the page shows: reloads, edits, regenerating and removed messages."""

import pytest

from tests.support.chat import said
from tests.support.provider import Bulk, Call, Gate, HttpError, Reasoning

OK = {"output": "ok"}
AI_SDK = pytest.mark.parametrize("kind", ["ai-7", "ai-6"])


async def talk(page, provider, *names):
    for name in names:
        provider.reply(f"a{name}")
        seen = await page.send(f"q{name}")
    return seen


def last_request(provider):
    return [text for role, text in said(provider.requests[-1].messages) if role != "tool" and text]


async def test_a_regenerate_or_an_edit_drops_the_turn_also_after_a_reload(new_chat, provider):
    chat = await new_chat()
    page = await chat.page()
    await talk(page, provider, 0)
    provider.reply(HttpError(400, "no"))
    assert (await page.send("q1")).error

    for answer in ("first", "second"):
        provider.reply(answer)
        seen = await page.regenerate()
        assert (seen.text, seen.error, last_request(provider)) == ("a0" + answer, None, ["q0", "a0", "q1"])
        page = await chat.page()
        assert (await page.load()).text == seen.text

    provider.reply("edited")
    seen = await page.edit(0, "other")
    assert (seen.text, seen.error, last_request(provider)) == ("edited", None, ["other"])
    assert said(await chat.gateway.messages(chat.id)) == [("user", "other"), ("assistant", "edited")]


async def test_a_new_message_interrupts_the_running_turn_that_the_page_has(new_chat, provider):
    provider.reply("So far", Gate())
    chat = await new_chat()
    page = await chat.page()
    sending = page.send("q0")
    await page.shows(lambda seen: seen.text == "So far")
    await page.stop()
    await sending

    seen = await talk(page, provider, 1)

    assert (seen.text, seen.error, await chat.endings()) == ("So fara1", None, ["interrupted", "completed"])


async def test_removed_messages_go_and_every_new_one_is_taken(new_chat, provider):
    chat = await new_chat()
    page = await chat.page()
    await talk(page, provider, 0, 1, 2)
    await page.keep(2)
    await page.add(" ")
    await page.add("one")
    seen = await talk(page, provider, 3)
    assert provider.requests[-1].texts("user") == ["q0", "one\nq3"]

    reloaded = await (page := await chat.page()).load()
    asked = [[message for message in each.messages if message["role"] == "user"] for each in (seen, reloaded)]
    assert [message["id"] for message in asked[1]] == [asked[0][index]["id"] for index in (0, 2, 3)]
    provider.reply("edited")
    await page.edit(3, "two")
    assert provider.requests[-1].texts("user") == ["q0", "one\ntwo"]

    await talk(await chat.page(), provider, 4)
    assert provider.requests[-1].texts("user") == ["q0", "one\ntwo", "q4"]


async def test_the_model_loses_what_a_page_removes_from_the_middle_until_a_reload(new_chat, provider):
    chat = await new_chat({"name": "pay"})
    page = await chat.page(pay=OK)
    await talk(page, provider, 0, 1, 2, 3)
    await page.remove(2, 3, 5, 6)
    await talk(page, provider, 4)
    assert "\n".join(last_request(provider)).split() == ["q0", "a0", "q2", "a3", "q4"]

    await page.remove(0, 1)  # A page may post only its newest messages.
    provider.reply(Call("pay"))
    await talk(page, provider, 5)
    await page.remove(4)
    await talk(page, provider, 6)
    kept = ["q0", "a0", "q2", "a3", "q4", "a4", "q5", "a5", "q6"]
    assert "\n".join(last_request(provider)).split() == kept

    await (page := await chat.page()).load()
    await talk(page, provider, 7)
    assert last_request(provider) == [f"{who}{n}" for n in range(8) for who in "qa"][:-1]


async def test_answers_that_a_page_has_under_ids_of_its_own_are_not_removed(new_chat, provider):
    chat = await new_chat()
    seen = await talk(await chat.page(), provider, 0, 1)
    seen.messages[1]["id"] = "mine"
    await talk(await chat.page(seen.messages), provider, 2)
    assert last_request(provider) == ["q0", "a0", "q1", "a1", "q2"]


@pytest.mark.parametrize(("between", "stays"), [("rest", True), ("pay", True), ("look", False)])
async def test_turns_stay_if_one_came_by_another_route_or_acted(new_chat, provider, between, stays):
    chat = await new_chat({"name": "pay"}, {"name": "look", "capability": "read"})
    page = await chat.page(pay=OK, look=OK)
    await talk(page, provider, 0, 1)
    if between == "rest":
        await chat.gateway.turn(chat.id, "q2")
    else:
        provider.reply(Call(between))
        await talk(page, provider, 2)
    await page.keep(2)
    await talk(page, provider, 3)
    assert provider.requests[-1].texts("user") == (["q0", "q1", "q2", "q3"] if stays else ["q0", "q3"])


@pytest.mark.parametrize("kind", ["ag-ui"])
async def test_a_run_must_insist_to_regenerate_a_turn_that_acted(new_chat, provider):
    provider.reply(Call("pay"))
    page = await (await new_chat({"name": "pay"})).page(pay=OK)
    await talk(page, provider, 0)
    assert (await page.regenerate()).text == "a0"
    provider.reply("anew")
    assert (await page.regenerate(forwardedProps={"regenerate": True})).text == "anew"


@AI_SDK
async def test_a_reload_has_the_same_messages_and_so_has_a_fork(new_chat, provider):
    outputs = {"rows": {"a": [1]}, "count": 42, "looks": "[1]", "nothing": None}
    tools = {name: {"output": output} for name, output in outputs.items()} | {"broken": {"error": "no"}}
    chat = await new_chat(*({"name": name} for name in tools), {"name": "pay", "approval": True})
    provider.reply(Reasoning("Hm."), "Working.", *map(Call, tools))
    provider.reply(Call("pay", {"sum": 1}))
    provider.reply("Done.")
    page = await chat.page(**tools)
    await page.send("go")
    assert (await (await chat.page()).load()).approvals == [["pay", {"sum": 1}]]
    live = await page.decide(False)

    loaded = await (await chat.page()).load()

    def essence(seen):
        fields = ("type", "text", "toolCallId", "input", "output", "errorText")
        parts = [part for message in seen.messages for part in message["parts"]]
        shown = [[part.get(name) for name in fields] for part in parts if part["type"] != "step-start"]
        return [message["id"] for message in seen.messages], shown, seen.calls

    assert essence(loaded) == essence(live)
    assert (loaded.calls[-1][2], loaded.ran, loaded.requests) == ("denied", [], 1)

    chat.path = f"/v1/sessions/{(await chat.post('/fork'))['id']}"
    copied = await (page := await chat.page()).load()
    assert (copied.text, copied.calls[0], copied.calls[-1]) == (live.text, live.calls[0], live.calls[-1])
    provider.reply("anew")
    assert ((await page.regenerate()).text, last_request(provider)) == ("anew", ["go"])


@AI_SDK
async def test_an_answer_that_was_cut_off_is_resumed_after_it_has_ended(new_chat, provider):
    provider.reply("Three ", gate := Gate(), "of fifteen")
    chat = await new_chat()
    page = await chat.page()
    sending = page.send("go")
    await page.shows(lambda seen: seen.text)
    await page.stop()
    saved = (await sending).messages
    gate.open()
    await chat.gateway.ended(chat.id, saved[-1]["id"])

    seen = await (await chat.page(saved)).rejoin()

    assert (seen.text, len(seen.messages)) == ("Three of fifteen", 2)
    assert (await (await chat.page()).rejoin()).messages == []


@pytest.mark.parametrize("kind", ["ai-7"])
async def test_the_chat_comes_in_pages(new_chat, provider):
    chat = await new_chat()
    page = await chat.page()
    provider.reply(long := Bulk(3000))
    await page.send("q0")
    seen = await talk(page, provider, 1, 2)
    newest = await chat.gateway.get(chat.path + "/chat", params={"limit": 2})
    older = await chat.gateway.get(chat.path + "/chat", params={"before": newest["nextCursor"]})
    assert [each["id"] for each in older["messages"] + newest["messages"]] == [m["id"] for m in seen.messages]
    assert (len(newest["messages"]), older["nextCursor"]) == (4, None)
    assert older["messages"][1]["parts"][1]["text"] == long.text


async def test_an_edited_message_from_another_route_belongs_to_its_new_turn(new_chat, provider):
    chat = await new_chat({"name": "pay", "approval": True})
    await chat.gateway.turn(chat.id, "q0")
    await (page := await chat.page(pay=OK)).load()
    provider.reply(Call("pay"))
    provider.reply("paid")
    await page.edit(0, "pay")
    assert (await page.decide(True)).text == "paid"

    provider.reply("edited")
    assert ((await page.edit(0, "other")).text, last_request(provider)) == ("edited", ["other"])
