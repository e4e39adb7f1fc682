"""The code in docs/guides/page.md, run as it is written."""

import json

import pytest

from tests.support import manual
from tests.support.provider import Call

pytestmark = pytest.mark.asyncio(loop_scope="session")


def script_with(words):
    [block] = [block for block in manual.blocks("docs/guides/page.md", "js") if words in block]
    return block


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
