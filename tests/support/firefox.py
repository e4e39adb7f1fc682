"""One tab of a stock Firefox, driven over WebDriver BiDi with real key presses and clicks.

Playwright needs its own build of Firefox, or commands that the extended support release lacks.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
from contextlib import asynccontextmanager

from websockets.asyncio.client import connect

from tests.support.needs import need
from tests.support.waiting import PATIENCE, until

ENTER = "\ue007"
LEAN = {
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.tabs.remote.separatePrivilegedContentProcess": False,
    "extensions.webextensions.remote": False,
    "network.process.enabled": False,
    "browser.newtab.preload": False,
    "browser.cache.disk.enable": False,
    "layout.frame_rate": 15,
    "ui.prefersReducedMotion": 1,
}
"""Preferences for fewer processes and frames."""


class FirefoxTab:
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count(1)
        self._context = None
        self.errors = []
        """What the page threw or logged as an error."""

    async def start(self):
        await self._command("session.new", capabilities={})
        await self._command("session.subscribe", events=["log.entryAdded"])
        self._context = (await self._command("browsingContext.create", type="tab"))["context"]

    async def _command(self, method, **params):
        await self._socket.send(
            json.dumps({"id": (id := next(self._ids)), "method": method, "params": params})
        )
        while (reply := json.loads(await self._socket.recv())).get("id") != id:
            if reply["params"].get("level") == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    async def goto(self, url):
        await self._command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    async def value(self, expression):
        script = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        target = {"context": self._context}
        done = await self._command("script.evaluate", expression=script, target=target, awaitPromise=True)
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    async def until(self, expression):
        return await until(lambda: self.value(expression))

    async def type(self, text):
        actions = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        await self._perform("key", actions)

    async def click(self, expression, times=1):
        """Click the middle of the element that `expression` gives, once it is there."""
        box = await self.until(f"({expression})?.checkVisibility() && ({expression}).getBoundingClientRect()")
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * times
        await self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    async def screenshot(self):
        """A PNG, in Base64."""
        return (await self._command("browsingContext.captureScreenshot", context=self._context))["data"]

    async def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        await self._command("input.performActions", context=self._context, actions=[source])


@asynccontextmanager
async def firefox(folder):
    """`folder` is an empty one, for its profile and log."""
    program = need(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox is not installed")
    command = [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    preferences = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in LEAN.items())
    (folder / "user.js").write_text("".join(preferences))
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | {"HOME": str(folder)}
        )
    try:
        address = await until(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()))
        async with connect(
            f"{address[1]}/session", proxy=None, max_size=None, open_timeout=PATIENCE
        ) as socket:
            tab = FirefoxTab(socket)
            await tab.start()
            yield tab
    finally:
        process.kill()
        process.wait()
