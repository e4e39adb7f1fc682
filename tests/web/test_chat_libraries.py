"""Real pages in React's strict mode, built on `useChat`, assistant-ui and AG-UI's `HttpAgent`."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support import manual, node
from tests.support.chat import said
from tests.support.provider import Call, Gate
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

SOURCES = Path(__file__).parent / "chat_libraries"
LIBRARIES = ("react", "react-dom", "ai", "@ai-sdk", "@assistant-ui", "@ag-ui")


@pytest.fixture(scope="module", autouse=True)
def bundles(tmp_path_factory, pages_folder, gateway):
    project = Path(shutil.copytree(SOURCES, tmp_path_factory.mktemp("pages") / "project"))
    (project / "package.json").write_text("{}")
    node.unpack_client(project)
    for package in LIBRARIES:
        (project / "node_modules" / package).symlink_to(node.node_modules() / package)
    guide = manual.blocks("docs/guides/ai-sdk.md", "jsx")[0].replace("https://agents.example", gateway.url)
    (project / "help.jsx").write_text(guide, encoding="utf-8")
    entries = [path.name for path in SOURCES.glob("*.jsx")]
    flags = ["--bundle", "--format=esm", "--jsx=automatic", f"--outdir={pages_folder}"]
    node.run_package("esbuild", *entries, *flags, cwd=project)
    for name in (Path(entry).stem for entry in entries):
        (pages_folder / f"{name}.html").write_text(
            f'<div id="root"><script type="module" src="{name}.js"></script>'
        )


@pytest.fixture
def open_page(context, gateway, origin, mint, request):
    async def open_page(name, url=gateway.url):
        token, page = await mint(request.node.name), await context.new_page()
        session = {} if name == "manual" else await gateway.create(owner=request.node.name)
        settings = {"url": url, "token": token["token"], "sessionId": session.get("id")}
        await page.add_init_script(f"window.settings = {json.dumps(settings)}")
        await page.route("**/agent-token", lambda route: route.fulfill(json=token))
        page.session_id, page.runs, page.posts = session.get("id"), [], set()
        page.on("request", lambda request: request.method == "POST" and page.posts.add(request))
        for ending in ("requestfinished", "requestfailed"):
            page.on(ending, lambda request: page.posts.discard(request))
        await page.expose_function("ran", page.runs.append)
        await page.goto(f"{origin}/{name}.html")
        return page

    return open_page


async def send(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_label("Message").press("Enter")


async def shows(page, *texts):
    await expect(page.locator("p:not(:empty)")).to_have_text(list(texts))


async def answered(page):
    """An answer's last words show before its response ends, and until then the libraries are busy."""
    await until(lambda: not page.posts)
    await expect(page.get_by_role("status")).to_have_count(0)


async def reload(page, *, resumes):
    """With `resumes`, wait until the page has also been told that there is no answer to follow."""
    await answered(page)
    if not resumes:
        return await page.reload()
    async with page.expect_response("**/stream"):
        return await page.reload()


async def test_the_manuals_page_runs_a_tool_resumes_regenerates_and_stops(open_page, provider, gateway):
    provider.reply(Call("paint", {"color": "gold"}))
    provider.reply("It is ", gate := Gate(), "gold.")
    page = await open_page("manual")
    await send(page, "Paint")
    await shows(page, "Paint", "It is")
    assert await page.evaluate("document.body.style.background") == "gold"
    async with page.expect_response("**/stream") as resuming:
        await page.reload()
    page.posts.clear()
    await shows(page, "Paint", "It is")
    gate.open()
    await shows(page, "Paint", "It is gold.")
    await (await resuming.value).finished()

    provider.reply("Again, ", gate := Gate(), Call("paint", {"color": "red"}))
    await page.get_by_role("button", name="Retry").click()
    await shows(page, "Paint", "Again,")
    await page.get_by_role("button", name="Stop").click()
    session_id = await page.evaluate("localStorage['turngate.session.help']")

    async def idle():
        return (await gateway.get(f"/v1/sessions/{session_id}"))["status"] == "idle"

    await until(idle)
    gate.open()
    provider.reply("Hello.")
    await send(page, "Hi")
    await shows(page, "Paint", "Again,", "Hi", "Hello.")
    assert [text for _, text in said(provider.requests[-1].messages)] == ["Paint", "Again, ", "Hi"]
    assert await page.evaluate("document.body.style.background") == ""
    await page.reload()
    await shows(page, "Paint", "Again,", "Hi", "Hello.")


@pytest.mark.parametrize("name", ["use-chat", "ag-ui"])
async def test_a_call_that_waits_for_a_click_is_answered_after_a_reload(open_page, provider, name):
    provider.reply("Sure?", Call("confirm"))
    provider.reply("Done.")
    page = await open_page(name)
    await send(page, "Go")
    await expect(page.get_by_role("button", name="confirm")).to_be_visible()
    await reload(page, resumes=name == "use-chat")
    await page.get_by_role("button", name="confirm").click()
    await shows(page, "Go", "Sure?", "Done.")
    assert provider.requests[-1].results == ["yes"]


async def test_use_chat_goes_on_after_an_approval_and_a_cut_connection(open_page, provider, network):
    provider.reply(Call("pay"))
    provider.reply("It is ", gate := Gate(), "paid.")
    page = await open_page("use-chat", network.url)
    await send(page, "Pay")
    await expect(page.get_by_role("button", name="Allow")).to_be_visible()
    await reload(page, resumes=True)
    await page.get_by_role("button", name="Allow").click()
    await shows(page, "Pay", "It is")
    network.cut()
    gate.open()
    await shows(page, "Pay", "It is paid.")
    assert (page.runs, provider.requests[-1].results) == (["pay"], ['{"paid":true}'])
    assert b"on the test page" in provider.requests[-1].raw


async def test_assistant_ui_runs_its_tool_reloads_and_edits(open_page, provider):
    provider.reply(Call("paint", {"color": "gold"}))
    for answer in ("Painted.", "Second.", "Again.", "Edited."):
        provider.reply(answer)
    page = await open_page("assistant-ui")
    await send(page, "Paint")
    await shows(page, "Paint", "Painted.")
    assert (page.runs, b"Be brief" in provider.requests[0].raw) == (["gold"], True)
    await answered(page)
    await send(page, "More")
    await shows(page, "Paint", "Painted.", "More", "Second.")
    await reload(page, resumes=False)

    await page.get_by_role("button", name="Reload").last.click()
    await shows(page, "Paint", "Painted.", "More", "Again.")
    assert b"Second." not in provider.requests[-1].raw

    await answered(page)
    await page.get_by_role("button", name="Edit").last.click()
    await page.get_by_label("Change").fill("Less")
    await page.get_by_label("Change").press("Enter")
    await shows(page, "Paint", "Painted.", "Less", "Edited.")
    assert (b"More" in provider.requests[-1].raw, page.runs) == (False, ["gold"])
