"""A stranger's page with <turngate-chat> in it: its CSS is hostile, and its policy allows nothing inline."""

import itertools
import os
from html import escape
from pathlib import Path

from playwright.async_api import expect

from tests.support import node
from tests.support.waiting import until

HOSTILE_CSS = """
html { font-size: 62.5%; }
* { font: italic 3rem/3 serif; letter-spacing: 0.3em; text-transform: uppercase; color: hotpink; }
button, textarea, p, li, div, svg { display: none !important; }
main { transform: translateX(0); overflow: hidden; }
body { margin: 0; }
"""
_numbers = itertools.count(1)


def write_page(folder, gateway_url, attributes, script=""):
    """Returns the page's name. `script` runs before the element is defined, and sees `chat`."""
    name = f"chat-{next(_numbers)}"
    host = gateway_url.split("/")[2]
    policy = (
        f"default-src 'none'; script-src 'self' {host}; style-src 'self'; img-src 'self' data: blob:; "
        f"connect-src 'self' http://{host} ws://{host}; require-trusted-types-for 'script'"
    )
    listed = " ".join(f'{key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    (folder / "hostile.css").write_text(HOSTILE_CSS)
    (folder / f"{name}.js").write_text(f'window.chat = document.querySelector("turngate-chat");\n{script}')
    (folder / f"{name}.html").write_text(f"""<!doctype html><html lang="en"><meta charset="utf-8">
        <meta http-equiv="Content-Security-Policy" content="{policy}">
        <meta name="viewport" content="width=device-width"><title>A shop</title>
        <link rel="stylesheet" href="hostile.css"><main><turngate-chat {listed}></turngate-chat></main>
        <script src="{name}.js"></script><script type="module" src="{gateway_url}/chat.js"></script>""")
    return f"{name}.html"


async def check_accessibility(page, root, name):
    """With TURNGATE_TEST_SCREENSHOTS, a picture of the page also goes to that folder."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((node.node_modules() / "axe-core" / "axe.min.js").read_text())
    violations = await root.evaluate("""async (root) => {
        await new Promise(requestAnimationFrame);  // Views are drawn, and follow a resize, in the next frame.
        const moving = document.querySelector("turngate-chat")?.shadowRoot.getAnimations()
            .filter((each) => each.effect.getTiming().iterations === 1) ?? [];
        await Promise.allSettled(moving.map(({finished}) => finished));
        return (await axe.run(root, {preload: false, resultTypes: ["violations"]})).violations;
    }""")
    if shots := os.environ.get("TURNGATE_TEST_SCREENSHOTS"):
        await page.screenshot(path=Path(shots, f"{name}.png"))
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []


class ChatPage:
    """Any page with the element."""

    def __init__(self, page):
        self.page = page
        self.element = page.locator("turngate-chat")
        self.box = self.element.get_by_role("textbox", name="Message", exact=True)
        self.log = self.element.get_by_role("log")
        self.inputs = self.part("bubble")
        self.answers = self.part("answer").filter(visible=True)
        self.endings = self.part("ending").filter(visible=True)
        self.card = self.part("approval")

    def part(self, name):
        return self.element.locator(f'[part~="{name}"]')

    def button(self, name):
        return self.element.get_by_role("button", name=name, exact=True)

    async def connected(self):
        state = "(chat) => chat.session?.getSnapshot().connection === 'open'"
        await until(lambda: self.element.evaluate(state))
        return self

    async def say(self, text):
        await self.box.fill(text)
        await self.part("send").click()

    async def exchange(self, text, answer):
        await self.say(text)
        await expect(self.answers.last).to_have_text(answer)
        await self.idle()

    async def idle(self):
        """Wait for the end of a turn of which something is already shown."""
        await expect(self.part("stop")).to_be_hidden()

    async def check(self, name):
        """axe-core finds nothing serious, and nothing is wider than the screen."""
        await check_accessibility(self.page, self.element, f"chat-{name}")
        for part in ("panel", "conversation"):
            assert await self.part(part).evaluate(
                "(each) => each.scrollWidth <= Math.min(each.clientWidth, innerWidth)"
            )
