"""The React component in the manual, bundled with the installed client and rendered in strict mode."""

import json

import pytest
from playwright.async_api import expect

from tests.support import manual, node
from tests.support.provider import Call, Gate

pytestmark = pytest.mark.asyncio(loop_scope="module")

MAIN = """
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Agent } from "./agent.jsx";

const tools = { pay: { approval: true, run: async () => (await ran("paid"), "paid") } };
const options = { ...GATEWAY, remember: "react", tools };
createRoot(document.getElementById("root")).render(<StrictMode><Agent options={options} /></StrictMode>);
"""


def bundle(project, pages_folder, options):
    (project / "package.json").write_text("{}")
    node.install_client(project)
    for package in ("react", "react-dom"):
        (project / "node_modules" / package).symlink_to(node.node_modules() / package)
    (project / "agent.jsx").write_text(manual.blocks("docs/guides/react.md", "jsx")[0], encoding="utf-8")
    (project / "main.jsx").write_text(MAIN.replace("GATEWAY", json.dumps(options)))
    flags = ["--bundle", "--format=esm", "--jsx=automatic", f"--outfile={pages_folder / 'react.js'}"]
    node.run_package("esbuild", "main.jsx", *flags, cwd=project)
    (pages_folder / "react.html").write_text('<p id="root"><script type="module" src="react.js"></script>')


async def test_it_keeps_one_session_through_an_approval_and_a_reload(
    tmp_path, context, gateway, provider, mint, origin, pages_folder
):
    bundle(tmp_path, pages_folder, {"url": gateway.url, "token": await mint("rhea")})
    gate, runs = Gate(), []
    provider.reply(Call("pay"), Call("pay", {"which": "second"}))
    provider.reply("It is ", gate, "paid.")
    page = await context.new_page()
    await page.expose_function("ran", runs.append)
    await page.goto(f"{origin}/react.html")

    await page.locator("input").fill("Pay")
    await page.locator("input").press("Enter")
    await page.get_by_role("button", name="Allow pay").dblclick(delay=100)
    await expect(page.locator("fieldset")).to_contain_text("second")
    await page.get_by_role("button", name="Deny").click()
    await expect(page.get_by_text("It is")).to_be_visible()
    await page.reload()
    gate.open()

    await expect(page.get_by_text("It is paid.")).to_be_visible()
    assert runs == ["paid"]
    listed = await gateway.ok("GET", "/v1/sessions?owner=rhea")
    assert len(listed["sessions"]) == 1
