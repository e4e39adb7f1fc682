"""Lost responses, reloads, second tabs and restarts."""

import pytest

from tests.drivers.end_to_end.oda import oda_program
from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.provider import Call, Cut, Gate, Reasoning

OK = {"output": "ok"}


@pytest.mark.parametrize("way", ["rejoin", "retry", "reload"])
async def test_a_cut_response_is_taken_up_with_nothing_lost_or_doubled(new_chat, provider, way):
    provider.reply(Reasoning("Hm."), "First 😀 ", Call("click"))
    provider.reply("one ", cut := Gate(), "two ", back := Gate(), "three")
    chat = await new_chat({"name": "click"})
    page = await chat.page(click=OK)
    sending = page.send("go")
    await page.shows(lambda seen: seen.text.endswith("one "))
    await page.stop()
    await sending
    cut.open()
    await back.reached()

    if way == "reload":
        page = await chat.page(click=OK)
    rejoining = page.retry() if way == "retry" else page.rejoin()
    await page.shows(lambda seen: seen.text.endswith("two "))
    back.open()

    seen = await rejoining
    assert (seen.text, seen.reasoning, seen.error) == ("First 😀 one two three", "Hm.", None)
    assert seen.calls == [["click", {}, "ok"]]
    assert len(seen.ran) == (way != "reload")
    assert len(provider.requests) == 2


async def test_a_message_that_is_sent_again_starts_no_second_turn(new_chat, provider):
    provider.reply(Call("click"))
    provider.reply("Done.")
    chat = await new_chat({"name": "click"})
    prompt = (await (await chat.page(click=OK)).send("go")).messages[0]

    seen = await (await chat.page([prompt], click=OK)).retry()

    assert (seen.text, seen.calls, seen.ran) == ("Done.", [["click", {}, "ok"]], [])
    assert seen.messages[0] == prompt
    assert await chat.endings() == ["completed"]


async def test_a_result_that_is_sent_again_counts_once(new_chat, provider):
    provider.reply(Call("click"))
    provider.reply(gate := Gate(), "Done.")
    chat = await new_chat({"name": "click"})
    page = await chat.page(click=OK)
    sending = page.send("go")
    await gate.reached()
    await page.stop()
    await sending
    gate.open()

    seen = await page.retry()

    assert (seen.text, seen.calls, seen.error) == ("Done.", [["click", {}, "ok"]], None)
    assert len(await chat.logged("request/resolved")) == 1


async def test_of_two_pages_one_is_handed_the_call(new_chat, provider):
    provider.reply("Wait. ", gate := Gate(), Call("click"))
    provider.reply("Done.")
    chat = await new_chat({"name": "click"})
    pages = [await chat.page(click=OK) for _ in range(2)]
    first = pages[0].send("go")
    await gate.reached()
    second = pages[1].rejoin()
    await pages[1].shows(lambda seen: seen.text)
    gate.open()

    both = [await first, await second]

    assert sorted(len(seen.ran) for seen in both) == [0, 1]
    assert [(seen.text, seen.calls) for seen in both] == [("Wait. Done.", [["click", {}, "ok"]])] * 2


async def test_a_reload_runs_a_read_again(new_chat, provider):
    provider.reply(Call("look"))
    provider.reply("Done.")
    chat = await new_chat({"name": "look", "capability": "read"})
    await (await chat.page(look=None)).send("go")
    seen = await (await chat.page(look=OK)).rejoin()
    assert (seen.ran, seen.text) == ([["look", {}]], "Done.")


async def test_a_reload_never_runs_an_actuator_again_but_may_answer_it(new_chat, provider):
    provider.reply("Clicking.", Call("click"))
    provider.reply(" Done.")
    chat = await new_chat({"name": "click"})
    await (await chat.page(click=None)).send("go")
    page = await chat.page(click=OK)

    seen = await page.load()
    shown = ([], [["click", {}]]) if page.kind == "ag-ui" else ([["click", {}, None]], [])
    assert (seen.ran, seen.text, (seen.calls, seen.approvals)) == ([], "Clicking.", shown)

    seen = await page.answer(OK)
    assert (seen.ran, seen.text, seen.error) == ([], "Clicking. Done.", None)
    assert (provider.requests[-1].results, seen.calls) == (["ok"], [["click", {}, "ok"]])


@pytest.mark.parametrize("kind", ["ag-ui"])
async def test_a_reloaded_page_gives_up_a_call_and_the_turn_goes_on(new_chat, provider):
    provider.reply(Call("click"))
    provider.reply("Done.")
    chat = await new_chat({"name": "click"})
    await (await chat.page(click=None)).send("go")
    await (page := await chat.page(click=OK)).load()
    assert "payload must be" in (await page.decide(True)).error

    seen = await page.cancel()

    assert (seen.ran, seen.text, seen.error) == ([], "Done.", None)
    assert "It may have run" in provider.requests[-1].results[0]


async def test_a_reload_asks_for_the_open_approval(new_chat, provider):
    provider.reply(Call("click"))
    provider.reply("Done.")
    chat = await new_chat({"name": "click", "approval": True})
    await (await chat.page()).send("go")
    page = await chat.page(click=OK)
    assert (await page.rejoin()).approvals == [["click", {}]]
    seen = await page.decide(True)
    assert (seen.ran, seen.text, seen.error) == ([["click", {}]], "Done.", None)


async def test_rejoining_an_empty_session_does_nothing(new_chat):
    seen = await (await (await new_chat()).page()).rejoin()
    assert (seen.messages, seen.error, seen.requests) == ([], None, 1)


@pytest.mark.parametrize("kind", ["ag-ui", "ai-7"])
async def test_an_approval_and_a_handed_call_outlive_the_gateway(new_chat, provider, start_gateway):
    gateway = start_gateway(provider_config(provider) | {"auth": {"api_keys": [KEY]}})
    provider.reply("May I? ", Call("click"))
    provider.reply("Done.")
    page = await (await new_chat({"name": "click", "approval": True}, gateway=gateway)).page(click=None)
    await page.send("go")
    gateway.kill()
    gateway.start()
    await page.decide(True)
    gateway.kill()
    gateway.start()

    seen = await page.answer(OK)

    assert (seen.text, seen.error, seen.calls) == ("May I? Done.", None, [["click", {}, "ok"]])
    assert (len(seen.ran), provider.requests[-1].results) == (1, ["ok"])


@pytest.mark.parametrize("kind", ["ag-ui", "ai-7"])
async def test_an_answer_goes_on_as_one_after_its_runtime_and_its_gateway(new_chat, provider, start_gateway):
    gateway = start_gateway(provider_config(provider) | {"auth": {"api_keys": [KEY]}})
    provider.reply("One tw", Gate())
    provider.reply("One two", " three", Gate())
    provider.reply("One two three", " four.")
    page = await (await new_chat(gateway=gateway)).page()
    sending = page.send("go")
    await page.shows(lambda seen: seen.text == "One tw")
    await gateway.kill_runtimes()
    await page.shows(lambda seen: seen.text == "One two three")
    gateway.kill()
    await sending
    gateway.start()

    seen = await page.rejoin()

    assert (seen.text, seen.error, len(seen.messages)) == ("One two three four.", None, 2)


@pytest.fixture(scope="module")
def on_oda(scripted, tmp_path_factory):
    """The one runtime that retries a call after it has streamed."""
    oda_program()
    config = {"auth": {"api_keys": [KEY]}, "runtimes": {"oda": {"kind": "oda"}}}
    with Gateway(tmp_path_factory.mktemp("gateway"), provider_config(scripted[1]) | config) as gateway:
        yield gateway


@pytest.mark.parametrize("kind", ["ag-ui", "ai-7"])
async def test_text_that_is_taken_back_is_an_error_and_rejoining_mends_it(new_chat, provider, on_oda):
    provider.reply("void", cut := Gate(), Cut())
    provider.reply("wh", rest := Gate(), "ole", Call("click"))
    provider.reply(".")
    chat = await new_chat({"name": "click"}, gateway=on_oda)
    page = await chat.page(click=OK)
    sending = page.send("go")
    await page.shows(lambda seen: seen.text == "void")
    cut.open()
    assert "is void" in (await sending).error

    rejoining = page.rejoin()
    await page.shows(lambda seen: seen.text == "wh")
    rest.open()

    seen = await rejoining
    assert (seen.text, seen.error, seen.calls) == ("whole.", None, [["click", {}, "ok"]])
