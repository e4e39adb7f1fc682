"""Real Chromium, and a small web server for the pages that it opens."""

import asyncio
import os
import shutil
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.async_api import Error, async_playwright, expect

from tests.support.needs import need
from tests.support.waiting import PATIENCE

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
"""The first is the same engine for a third of the CPU time."""

LEAN = (
    "--in-process-gpu",
    "--disable-software-rasterizer",
    "--enable-features=NetworkServiceInProcess2",
    "--renderer-process-limit=1",
    "--disable-site-isolation-trials",
    "--js-flags=--no-maglev --no-turbofan --single-threaded-gc --min-semi-space-size=32",
)
"""Fewer processes, and no optimizing of scripts that run for a second."""


@asynccontextmanager
async def chromium(*, back_forward_cache=False, features=(), lean=True):
    """A headless browser: the one that TURNGATE_TEST_CHROMIUM names, or the first on PATH."""
    found = os.environ.get("TURNGATE_TEST_CHROMIUM") or next(filter(None, map(shutil.which, PROGRAMS)), None)
    path = need(found, "Chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    left_out = ["--disable-back-forward-cache"] if back_forward_cache else []
    args = ["--disable-gpu", *(f"--enable-blink-features={feature}" for feature in features)]
    args += LEAN if lean else ()
    args += ["--enable-bfcache"] if back_forward_cache else ()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=path, args=args, ignore_default_args=left_out
        )
        try:
            yield browser
        finally:
            await browser.close()


@asynccontextmanager
async def profile(browser, **options):
    """One person's tabs, with their own storage. An uncaught error or a CSP violation fails the test."""
    # With no GPU, an animation is painted in software 60 times a second.
    context = await browser.new_context(**{"reduced_motion": "reduce"} | options)
    context.set_default_timeout(PATIENCE * 1000)
    faults = []
    context.on("weberror", lambda raised: faults.append(raised.error.stack or raised.error.message))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    try:
        yield context
    finally:
        await context.close()
    assert faults == []


async def evaluate_across_history(page):
    """Gives `run(expression)`, for a page that goes in and out of the back/forward cache.

    Playwright loses track of such a page, and one that enters the cache never replies. `run` then gives None.
    """
    devtools = await page.context.new_cdp_session(page)

    async def run(expression):
        with suppress(TimeoutError, Error):
            reply = await asyncio.wait_for(devtools.send("Runtime.evaluate", {"expression": expression}), 2)
            return reply["result"].get("value")
        return None

    return run


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def site(folder):
    """Serve `folder` on loopback, as an application's own origin, and give that origin."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
