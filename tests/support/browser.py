"""Real Chromium, and a small web server for the pages that it opens."""

import asyncio
import os
import shutil
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from playwright.async_api import Error, async_playwright, expect

from tests.support.needs import need
from tests.support.waiting import PATIENCE

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
"""The first is the same engine for a third of the CPU time."""

PLAYWRIGHT_DISABLES = (
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsUpgrades",
    "MediaRouter",
    "PaintHolding",
    "ThirdPartyStoragePartitioning",
)
"""Our `--disable-features` replaces Playwright's, so it repeats those that affect a page."""

COSTLY_FEATURES = (
    "PartitionAllocBackupRefPtr",
    "PartitionAllocSchedulerLoopQuarantine",
    "PartitionAllocWithAdvancedChecks",
    "RenderDocument",
)
"""The allocator's own checks, and a new compositor for each navigation."""

LEAN = (
    "--in-process-gpu",
    "--disable-software-rasterizer",
    "--enable-features=NetworkServiceInProcess2",
    "--renderer-process-limit=1",
    "--disable-site-isolation-trials",
    "--js-flags=--no-maglev --no-turbofan --single-threaded --min-semi-space-size=32 --no-flush-bytecode",
    "--disable-features=" + ",".join((*PLAYWRIGHT_DISABLES, *COSTLY_FEATURES)),
)
"""Fewer processes, and no optimizing of scripts that run for a second."""


@asynccontextmanager
async def chromium(**options):
    """A headless browser, with a Playwright driver of its own."""
    async with async_playwright() as playwright, launch(playwright, **options) as browser:
        yield browser


@asynccontextmanager
async def launch(playwright, *, back_forward_cache=False, features=(), lean=True):
    """The browser that TURNGATE_TEST_CHROMIUM names, or the first on PATH."""
    found = os.environ.get("TURNGATE_TEST_CHROMIUM") or next(filter(None, map(shutil.which, PROGRAMS)), None)
    path = need(found, "Chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    left_out = ["--disable-back-forward-cache"] if back_forward_cache else []
    args = ["--disable-gpu", *(f"--enable-blink-features={feature}" for feature in features)]
    args += LEAN if lean else ()
    args += ["--enable-bfcache"] if back_forward_cache else ()
    browser = await playwright.chromium.launch(executable_path=path, args=args, ignore_default_args=left_out)
    try:
        yield browser
    finally:
        await browser.close()


@asynccontextmanager
async def profile(browser, **options):
    """One person's tabs, with their own storage. An uncaught error or a CSP violation fails the test."""
    async with await _new_context(browser, options) as context:
        faults = _watch_for_faults(context)
        yield context
    assert faults == [], faults


async def _new_context(browser, options):
    # With no GPU, an animation is painted in software 60 times a second.
    context = await browser.new_context(**{"reduced_motion": "reduce"} | options)
    context.set_default_timeout(PATIENCE * 1000)
    return context


def _watch_for_faults(context):
    faults = []
    context.on("weberror", lambda raised: faults.append(raised.error.stack or raised.error.message))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    return faults


class ReusedProfile:
    """As `profile`, for one test after another. They share a renderer, with its fonts and compiled scripts.

    It has only those methods of a context that leave nothing behind, so no routes, clock or init scripts.
    """

    @classmethod
    async def open(cls, browser, **options):
        context = await _new_context(browser, options)
        keeps_the_renderer = await context.new_page()
        return cls(context, await context.new_cdp_session(keeps_the_renderer))

    def __init__(self, context, devtools):
        self.new_cdp_session = context.new_cdp_session
        self._context = context
        self._devtools = devtools
        self._faults = _watch_for_faults(context)
        self._addresses = []

    async def new_page(self):
        page = await self._context.new_page()
        page.on("framenavigated", lambda frame: self._addresses.append(urlsplit(frame.url)))
        return page

    @asynccontextmanager
    async def use(self):
        """Afterwards its pages are closed, and their storage and the HTTP cache are emptied."""
        self._faults.clear()
        try:
            yield self
        finally:
            for page in self._context.pages[1:]:
                await page.close()
            for origin in {f"http://{url.netloc}" for url in self._addresses if url.scheme == "http"}:
                stored = {"origin": origin, "storageTypes": "local_storage,cookies"}
                await self._devtools.send("Storage.clearDataForOrigin", stored)
            await self._devtools.send("Network.clearBrowserCache")
            self._addresses.clear()
        assert self._faults == [], self._faults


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
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
