"""`python -m benchmarks.chat`: what a frame of <turngate-chat> costs in Chromium while an answer streams.

It exits with 1 if the target is missed.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from playwright.async_api import Browser, expect

from tests.support.browser import chromium, site
from tests.support.gateway import Gateway, provider_config
from tests.support.provider import Pause, Provider
from tests.web.chat_page import ChatPage, write_page

FRAME_MS = 1000 / 60
ANSWER = (
    "## A heading\n\nSome **bold** words, a [link](https://a.test/) and `code`, in a plain sentence.\n\n"
    "- One item\n- Another item\n\n```python\nprint('hello')\n```\n\n"
)
STREAMED = (ANSWER * 30).split(" ")
TOKEN_GAP = 0.01
COUNT_FRAMES = """() => {
    window.frameTimes = [];
    const note = (time) => (frameTimes.push(time), requestAnimationFrame(note));
    requestAnimationFrame(note);
}"""


async def measure(browser: Browser, address: str, provider: Provider, messages: int) -> bool:
    chat = ChatPage(await browser.new_page())
    await chat.page.goto(address)
    await chat.connected()
    await chat.page.evaluate(
        "async () => { while (chat.session.getSnapshot().hasEarlier) await chat.session.loadEarlier(); }"
    )
    await expect(chat.part("message")).to_have_count(messages)
    provider.reply(*(piece for word in STREAMED for piece in (f"{word} ", Pause(TOKEN_GAP))))
    devtools = await chat.page.context.new_cdp_session(chat.page)
    await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def busy_seconds() -> float:
        metrics = (await devtools.send("Performance.getMetrics"))["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

    await chat.page.evaluate(COUNT_FRAMES)
    before = await busy_seconds()
    await chat.page.evaluate("chat.session.send('Go on')")
    busy = await busy_seconds() - before
    times = await chat.page.evaluate("frameTimes")
    await chat.page.close()

    cost, rate = 1000 * busy / len(times), 1000 * (len(times) - 1) / (times[-1] - times[0])
    print(f"{messages} messages: {cost:.1f} ms of the page's CPU per frame, {rate:.0f} frames/s")
    return cost < FRAME_MS / 2


async def main(folder: Path) -> bool:
    met = []
    with Provider() as provider, site(folder) as origin:
        provider.respond = lambda _: ANSWER
        config = provider_config(provider) | {"auth": {"allowed_origins": [origin]}}
        with Gateway(folder / "gateway", config) as gateway:
            for messages in (10, 1000):
                session = (await gateway.create())["id"]
                for number in range(messages // 2):
                    await gateway.turn(session, f"Question {number}")
                page = write_page(folder, gateway.url, {"token": gateway.key, "session_id": session})
                async with chromium(lean=False) as browser:
                    met.append(await measure(browser, f"{origin}/{page}", provider, messages))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if asyncio.run(main(Path(temporary))) else 1)
