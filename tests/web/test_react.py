"""The React component in the manual, bundled with the installed client and rendered in strict mode."""

import json

import pytest
from playwright.async_api import expect

from tests.support import manual, node
from tests.support.provider import Call, Gate
from tests.support.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

MAIN = """
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Agent } from "./agent.jsx";

const run = async () => (await ran("paid"), "paid");
const tools = { pay: { approval: true, run }, tip: { description: "Tip.", run } };
const root = createRoot(document.getElementById("root"));
window.show = (more) => {
  const options = { ...GATEWAY, remember: "react", tools, ...more };
  root.render(<StrictMode><Agent options={options} /></StrictMode>);
};
show();
"""


def bundle(project, pages_folder, options):
    (project / "package.json").write_text("{}")
    node.unpack_client(project)
    for package in ("react", "react-dom"):
        (project / "node_modules" / package).symlink_to(node.node_modules() / package)
    (project / "agent.jsx").write_text(manual.blocks("docs/guides/react.md", "jsx")[0], encoding="utf-8")
    (project / "main.jsx").write_text(MAIN.replace("GATEWAY", json.dumps(options)))
    flags = ["--bundle", "--format=esm", "--jsx=automatic", f"--outfile={pages_folder / 'react.js'}"]
    node.run_package("esbuild", "main.jsx", *flags, cwd=project)
    (pages_folder / "react.html").write_text('<p id="root"><script type="module" src="react.js"></script>')


async def test_it_keeps_one_session_through_an_approval_a_reload_and_a_waiting_call(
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
    await page.get_by_role("button", name="Send").click()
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

    # Both of strict mode's connections find this call waiting.
    session_id = listed["sessions"][0]["id"]
    await page.goto(origin)
    provider.reply(Call("tip"))
    provider.reply("Tipped.")
    await gateway.turn(session_id, "Tip", wait=False)
    await gateway.pending(session_id)
    await page.goto(f"{origin}/react.html")
    await expect(page.get_by_text("Tipped.")).to_be_visible()
    assert (runs, provider.requests[-1].results) == (["paid", "paid"], ["paid"])

    # Another user signs in, and their token is slow.
    await page.evaluate("show({token: () => (window.slow ??= new Promise((give) => (window.give = give)))})")
    await expect(page.get_by_text("Connecting…")).to_be_visible()
    await expect(page.get_by_text("Tipped.")).to_be_hidden()
    await page.locator("input").fill("Typed early")
    await page.locator("input").press("Enter")
    await page.evaluate("(token) => give(token)", await mint("sam"))
    await expect(page.get_by_text("Connecting…")).to_be_hidden()
    await expect(page.locator("input")).to_have_value("Typed early")
    await page.locator("input").press("Enter")
    await until(lambda: provider.requests[-1].prompt == "Typed early")
    assert "Tipped." not in str(provider.requests[-1].messages)

    # A message that is refused goes back into the box.
    await gateway.ok(
        "DELETE", f"/v1/sessions/{(await gateway.get('/v1/sessions?owner=sam'))['sessions'][0]['id']}"
    )
    await expect(page.get_by_role("alert")).to_be_visible()
    await page.locator("input").fill("Too late")
    await page.locator("input").press("Enter")
    await expect(page.locator("input")).to_have_value("Too late")
