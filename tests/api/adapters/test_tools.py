"""Client tools, server tools and approvals, through each library."""

import json

import pytest

from tests.api.adapters.pages import PIXEL
from tests.support.provider import Call, Gate

CLICK = {"name": "click"}
LOOK = {"name": "look", "capability": "read"}
REFUND = {"name": "refund", "executor": "server"}
APPROVAL = {"approval": True}
OK = {"output": "ok"}


async def test_a_client_tool_runs_once_and_its_result_reaches_the_model(new_chat, provider):
    provider.reply("Clicking. ", Call("click", {"x": 1}))
    provider.reply("Done.")
    chat = await new_chat(CLICK)

    seen = await (await chat.page(click=OK)).send("click it")

    assert (seen.text, seen.error, seen.requests) == ("Clicking. Done.", None, 2)
    assert seen.ran == [["click", {"x": 1}]]
    assert seen.calls == [["click", {"x": 1}, "ok"]]
    assert provider.requests[-1].results == ["ok"]
    assert await chat.endings() == ["completed"]


async def test_a_failed_tool_is_an_error_for_the_model(new_chat, provider):
    provider.reply(Call("click"))
    page = await (await new_chat(CLICK)).page(click={"error": "no such button"})
    await page.send("go")
    assert provider.requests[-1].results == ["ERROR: no such button"]


async def test_a_tool_can_return_an_image(new_chat, provider, kind):
    source = {"type": "data", "mimeType": "image/png", "value": PIXEL.partition(",")[2]}
    file = {"type": "file", "mediaType": "image/png", "url": PIXEL}
    output = [
        {"type": "text", "text": "see"},
        {"type": "image", "source": source} if kind == "ag-ui" else file,
    ]
    provider.reply(Call("look"))
    provider.reply("A dot", Gate())
    chat = await new_chat(LOOK)
    first, second = await chat.page(look={"output": output}), await chat.page()
    sending = first.send("go")
    await first.shows(lambda seen: seen.text)
    rejoining = second.rejoin()

    assert (await second.shows(lambda seen: seen.text)).calls == [["look", {}, output]]
    assert PIXEL.encode() in provider.requests[-1].raw
    await chat.post("/interrupt")
    await sending, await rejoining


async def test_a_batch_of_calls_is_handed_over_as_the_runtime_asks(new_chat, provider):
    provider.reply(*(Call(name, {"n": n}) for n, name in enumerate(["click", "click", "look", "look"])))
    provider.reply("Done.")
    page = await (await new_chat(CLICK, LOOK)).page(click=OK, look=OK)

    seen = await page.send("go")

    assert [args["n"] for _, args in seen.ran] == [0, 1, 2, 3]
    assert (seen.text, provider.requests[-1].results) == ("Done.", ["ok"] * 4)


async def test_an_old_result_does_not_answer_a_call_that_reuses_its_id(new_chat, provider):
    for n in (1, 2):
        provider.reply(Call("click", {"n": n}, id="call_0"))
    page = await (await new_chat(CLICK)).page(click=None)
    await page.send("go")
    await page.answer({"output": "first"})
    seen = await page.answer({"output": "second"})
    assert seen.calls == [["click", {"n": 1}, "first"], ["click", {"n": 2}, "second"]]
    assert provider.requests[-1].results == ["second"]


async def test_a_turn_that_ends_in_silence_does_not_make_the_client_loop(new_chat, provider):
    provider.reply(Call("click"))
    chat = await new_chat(CLICK)
    page = await chat.page(click=None)
    await page.send("go")
    await chat.post("/interrupt")
    seen = await page.answer(OK)
    assert (seen.error, seen.requests) == (None, 2)


async def test_tools_keep_their_declared_names(new_chat, provider):
    chat = await new_chat({"name": "cart.add item", "parameters": {"type": "object", "required": ["sku"]}})
    [advertised] = (await chat.gateway.get(chat.path))["advertised"]
    provider.reply(Call(advertised, {"wrong": 1}), Call(advertised, {"sku": 7}))

    seen = await (await chat.page(**{"cart.add item": OK})).send("go")

    assert seen.ran == [["cart.add item", {"sku": 7}]]
    refused, answered = seen.calls
    assert refused[0] == answered[0] == "cart.add item"
    assert "do not match its schema" in refused[2]


async def test_a_server_tool_is_shown_and_never_handed_over(new_chat, provider):
    provider.reply(Call("refund", {"order": 7}))
    provider.reply("Refunded.")
    chat = await new_chat(REFUND)
    page = await chat.page(refund=OK)
    sending = page.send("go")
    await page.shows(lambda seen: seen.calls == [["refund", {"order": 7}, None]])

    await chat.serve("sent")

    seen = await sending
    assert (seen.ran, seen.requests, seen.text) == ([], 1, "Refunded.")
    assert seen.calls == [["refund", {"order": 7}, "sent"]]


async def test_a_call_that_another_client_has_claimed_is_left_to_it(new_chat, provider):
    provider.reply(Call("look"))
    chat = await new_chat(LOOK)
    await chat.gateway.turn(chat.id, "go", wait=False)
    [request] = await chat.gateway.pending(chat.id)
    path = f"/tool-requests/{request['requestId']}"
    await chat.post(path + "/claim", {"claimKey": "mine"})
    page = await chat.page(look=OK)
    rejoining = page.rejoin()
    await page.shows(lambda seen: seen.responses and seen.responses[0])

    await chat.post(path, {"content": "theirs", "claimKey": "mine"})

    seen = await rejoining
    assert (seen.ran, seen.calls) == ([], [["look", {}, "theirs"]])


async def test_a_call_that_was_handed_over_cannot_be_claimed(new_chat, provider):
    provider.reply(Call("click"))
    chat = await new_chat(CLICK)
    await (await chat.page(click=None)).send("go")
    [request] = await chat.gateway.pending(chat.id)
    path = f"{chat.path}/tool-requests/{request['requestId']}/claim"
    assert (await chat.gateway.request("POST", path, {"claimKey": "mine"})).json()["kind"] == "claimed"


@pytest.mark.parametrize("approved", [True, False])
async def test_a_client_tool_waits_for_approval(new_chat, provider, approved):
    provider.reply("May I? ", Call("click", {"x": 1}))
    provider.reply("Fine.")
    page = await (await new_chat(CLICK | APPROVAL)).page(click=OK)
    seen = await page.send("go")
    assert (seen.approvals, seen.ran, seen.requests) == ([["click", {"x": 1}]], [], 1)

    seen = await page.decide(approved)

    assert (seen.text, seen.error, seen.approvals) == ("May I? Fine.", None, [])
    assert seen.ran == [["click", {"x": 1}]] * approved
    [[_, _, shown]], [told] = seen.calls, provider.requests[-1].results
    assert (shown, told) == ("ok", "ok") if approved else shown and "denied by user" in told


async def test_an_edit_runs_and_a_denials_reason_reaches_the_model(new_chat, provider):
    provider.reply(Call("click", {"x": 1}), Call("click", {"x": 2}))
    page = await (await new_chat(CLICK | APPROVAL)).page(click=OK)
    await page.send("go")
    await page.decideWith(approved=True, editedArgs={"x": 9})
    seen = await page.decideWith(approved=False, reason="Once is enough")

    assert (seen.error, seen.ran, seen.calls[0]) == (None, [["click", {"x": 9}]], ["click", {"x": 9}, "ok"])
    edited, denied = provider.requests[-1].results
    assert ('{"x":9}' in edited, "Once is enough" in denied) == (True, True)


async def test_a_page_that_approves_too_late_shows_the_edit_that_ran(new_chat, provider):
    provider.reply(Call("refund", {"sum": 500}))
    chat = await new_chat(REFUND | APPROVAL)
    page = await chat.page()
    await page.send("go")
    [asked] = await chat.gateway.pending(chat.id)
    await chat.post(
        f"/permission-requests/{asked['requestId']}", {"decision": "allow_once", "args": {"sum": 5}}
    )
    await chat.serve("sent")
    assert (await page.decide(True)).calls == [["refund", {"sum": 5}, "sent"]]


async def test_a_page_is_not_given_an_integer_that_it_would_round(new_chat, provider):
    provider.reply(Call("click", {"id": 7301948265510034177}))
    seen = await (await (await new_chat(CLICK)).page(click=OK)).send("go")
    assert (seen.ran, seen.error) == ([], None)
    assert "7301948265510034177 exactly" in provider.requests[-1].results[0]


async def test_a_server_tool_waits_for_approval(new_chat, provider):
    provider.reply(Call("click"), Call("refund", {"order": 7}))
    provider.reply("Refunded.")
    chat = await new_chat(CLICK, REFUND | APPROVAL)
    page = await chat.page(click=OK, refund=OK)
    seen = await page.send("go")
    assert (seen.approvals, seen.requests) == ([["refund", {"order": 7}]], 2)

    deciding = page.decide(True)
    await page.shows(lambda seen: len(seen.responses) == 3)
    await chat.serve("sent")

    seen = await deciding
    assert (seen.text, seen.ran) == ("Refunded.", [["click", {}]])
    assert seen.calls == [["click", {}, "ok"], ["refund", {"order": 7}, "sent"]]


async def test_a_denied_call_does_not_hold_up_the_next(new_chat, provider):
    provider.reply(Call("click", {"n": 1}), Call("click", {"n": 2}))
    provider.reply("Half done.")
    page = await (await new_chat(CLICK | APPROVAL)).page(click=OK)
    await page.send("go")
    assert (await page.decide(False)).approvals == [["click", {"n": 2}]]
    seen = await page.decide(True)
    assert (seen.ran, seen.text) == ([["click", {"n": 2}]], "Half done.")


async def test_reads_that_ask_together_are_decided_one_by_one(new_chat, provider):
    provider.reply(Call("look", {"n": 1}), Call("look", {"n": 2}), Call("look", {"n": 3}))
    provider.reply("Done.")
    page = await (await new_chat(LOOK | APPROVAL)).page(look=OK)
    seen = await page.send("go")
    while seen.approvals:  # as many at a time as the runtime had asked for
        seen = await page.decide(*(args["n"] != 2 for _, args in seen.approvals))
    assert (seen.ran, seen.text, seen.error) == ([["look", {"n": 1}], ["look", {"n": 3}]], "Done.", None)


@pytest.mark.parametrize("kind", ["ai-7"])
async def test_an_output_that_is_not_text_reaches_the_model_as_json(new_chat, provider):
    output = [{"type": "file", "mediaType": "application/pdf", "url": "report.pdf"}, None]
    provider.reply(Call("look"))
    chat = await new_chat(LOOK, ephemeral=True)
    prompt = (await (await chat.page(look={"output": output})).send("go")).messages[0]
    assert json.loads(provider.requests[-1].results[0]) == output
    assert (await (await chat.page([prompt])).retry()).calls == [["look", {}, output]]


async def test_an_approval_that_was_given_elsewhere_stands(new_chat, provider):
    provider.reply(Call("refund"))
    provider.reply("Refunded.")
    chat = await new_chat(REFUND | APPROVAL)
    page = await chat.page()
    await page.send("go")
    [request] = await chat.gateway.pending(chat.id)
    await chat.post(f"/permission-requests/{request['requestId']}", {"decision": "allow_once"})
    await chat.serve("sent")

    seen = await page.decide(True)

    assert (seen.text, seen.calls, seen.error) == ("Refunded.", [["refund", {}, "sent"]], None)


async def test_a_subagents_call_is_handed_over_and_its_text_is_not_shown(new_chat, provider):
    def respond(request):
        if "the errand" in request.texts("user")[0]:
            return "Child's words." if request.results else Call("click", {"by": "child"})
        started = any(message["role"] == "tool" for message in request.messages)
        return "." if started else Call("dispatch_subagent", {"subagents": [{"task": "the errand"}]})

    provider.respond = respond
    chat = await new_chat(CLICK, subagents=True)

    seen = await (await chat.page(click=OK)).send("delegate")

    assert (seen.ran, seen.error, set(seen.text)) == ([["click", {"by": "child"}]], None, {"."})
    assert sorted(name for name, _, _ in seen.calls) == ["click", "dispatch_subagent"]
    assert await chat.endings() == ["completed"]
