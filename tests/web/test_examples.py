"""The code in docs/frontends.md, run as it is written."""

import json
import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support.provider import Call

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROOT = Path(__file__).parents[2]


def blocks(language, document="docs/frontends.md"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / document).read_text(), re.MULTILINE | re.DOTALL)


def script_with(words):
    [block] = [block for block in blocks("js") if words in block]
    return block


async def test_the_ten_line_page_runs_its_tool_and_remembers(context, start_gateway, origin, pages_folder):
    [html] = blocks("html")
    [(variable, value)] = re.findall(r"(TURNGATE_\w+)='(.*)' turngate serve", "".join(blocks("sh")))
    gateway = start_gateway(env={variable: value.replace("http://127.0.0.1:8000", origin)})
    (pages_folder / "ten.html").write_text(html.replace("http://127.0.0.1:8787", gateway.url))
    page = await context.new_page()
    await page.goto(f"{origin}/ten.html")
    await page.wait_for_function("ask.onsubmit !== null")

    await page.locator("input").press("Enter")

    await expect(page.locator("body")).to_have_css("background-color", "rgb(255, 215, 0)")
    await expect(page.locator("pre")).to_contain_text("The page is now gold.")
    await page.reload()
    await expect(page.locator("pre")).to_contain_text("The page is now gold.")
    assert len(html.splitlines()) <= 10
    assert blocks("html", "README.md") in ([], [html])


async def test_the_token_example_starts_a_preset_as_that_user(new_tab, gateway, mint, pages_folder):
    (pages_folder / "api").mkdir()
    (pages_folder / "api" / "agent-token").write_text(json.dumps(await mint("alan")))
    example = script_with("agent-token").replace("https://agents.example", gateway.url)
    tab = await new_tab()

    session_id = await tab.run(f"const {{connect}} = client; {example} return session.id")

    session = await gateway.get(f"/v1/sessions/{session_id}")
    assert (session["owner"], session["agent"]) == ("alan", "helpdesk")


async def test_the_tools_example_reads_the_page_and_asks_before_it_acts(new_tab, provider):
    provider.reply(Call("selection"), Call("add_to_cart", {"sku": "A1"}))
    tab = await new_tab()
    await tab.run(f"""
        const cart = {{add: async (sku) => (await ran(sku), "added")}};
        document.body.textContent = "A blue kettle";
        getSelection().selectAllChildren(document.body);
        {script_with("add_to_cart")}
        await session.setTools(tools);""")
    await tab.start("Buy this")

    request_id = await tab.until("state.approvals[0]?.requestId")
    assert tab.runs == []
    await tab.run("await session.approve(argument)", request_id)

    await tab.ending()
    assert (provider.requests[-1].results, tab.runs) == (["A blue kettle", "added"], ["A1"])
