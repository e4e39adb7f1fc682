"""An ACP agent's work, as the chat element shows it in the console."""

import pytest
from playwright.async_api import expect

from tests.drivers.acp.rig import configuration, scripted
from tests.support.gateway import Gateway
from tests.support.provider import Call
from tests.web.pages import KEY

pytestmark = pytest.mark.asyncio(loop_scope="session")

COMMAND = "mkdir src; echo '<b>text</b>' | tee src/a.html; ln -s src/a.html link"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = configuration(model_server, {"code": scripted()}) | {"auth": {"api_keys": [KEY]}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


def plan(*statuses):
    steps = zip(("Raise the limit", "Write the page", "Run the tests"), statuses, strict=True)
    entries = [{"content": content, "priority": "high", "status": status} for content, status in steps]
    return Call("act", {"update": {"sessionUpdate": "plan", "entries": entries}})


async def test_commands_edits_and_the_plan_are_readable_and_the_workspace_opens(console, provider):
    page, files = console.page, console.part("workspace")
    old = "".join(f"line {number}\n" for number in range(1, 9)) + "limit = 1\nprint(limit)\n"
    diff = {"type": "diff", "path": "a.py", "oldText": old, "newText": old.replace("= 1", "= 2")}
    edit = {"toolCallId": "e", "title": "Edit", "kind": "edit", "status": "completed", "content": [diff]}
    provider.reply(
        plan("in_progress", "pending", "pending"),
        Call("act", {"update": {"sessionUpdate": "tool_call", **edit}}),
    )
    provider.reply(Call("sh", {"command": COMMAND}))
    provider.reply(plan("completed", "completed", "in_progress"))
    provider.reply("Nearly there.")

    await console.say("Raise the limit")

    await expect(console.card.locator(".command")).to_have_text(COMMAND)
    await expect(console.button("Allow")).to_be_enabled()
    await console.check("agent-approval")
    await console.button("Allow").click()
    await expect(console.answers).to_have_text("Nearly there.")
    await console.idle()
    await page.reload()
    await expect(console.part("diff").locator("pre:not(:empty)")).to_have_text(
        ["a.py", "⋯", "line 6 line 7 line 8", "- limit = 1", "+ limit = 2", "print(limit)"]
    )
    steps = console.part("plan").filter(visible=True).get_by_role("img")
    await expect(steps).to_have_count(3)
    assert [await step.get_attribute("aria-label") for step in await steps.all()] == [
        "Done",
        "Done",
        "In progress",
    ]
    await console.part("call").locator("summary", has_text="mkdir src").click()
    await expect(console.element.locator(".output")).to_have_text("<b>text</b>")
    await console.check_both_looks("agent")

    await console.button("Files").click()
    for name in ("src", "a.html"):
        await files.get_by_text(name, exact=True).click()
    await expect(files.locator("pre")).to_have_text("<b>text</b>")
    await files.get_by_text("link", exact=True).click()
    await expect(files.locator("details", has_text="link").locator(".muted")).to_be_visible()
    await expect(files.locator("pre")).to_have_count(1)
    async with page.expect_download() as downloading:
        await console.button("Download a.html").click()
    assert (await (await downloading.value).path()).read_text() == "<b>text</b>\n"
    await console.check_both_looks("workspace")
