"""Pages that use `@ag-ui/client` and `ai`, in one Node process. Their code is in `tests/node/pages`.

page = await pages.open("ai-7", url, tools={"click": {"output": "ok"}})
seen = await page.send("hello")      # any method of the page; it gives what the page then shows
"""

import asyncio
import itertools
import json
import subprocess
import threading
from collections import defaultdict
from concurrent.futures import Future
from types import SimpleNamespace

from ag_ui.core import Event
from pydantic import TypeAdapter

from tests.drivers.end_to_end.media import image_part, png
from tests.support.node import NODE_PROJECT, node_modules
from tests.support.waiting import PATIENCE, until

KINDS = ("ag-ui", "ai-7", "ai-6")
PIXEL = image_part(png(0, side=1))["image_url"]["url"]
_AGUI_EVENT = TypeAdapter(Event)


def events_in(body):
    """The whole events of a response."""
    lines = (line.removeprefix("data: ") for line in body.split("\n")[:-1] if line.startswith("data: "))
    return [json.loads(line) for line in lines if line != "[DONE]"]


class Pages:
    def __enter__(self):
        node_modules()
        self._process = subprocess.Popen(
            ["node", "pages/main.mjs"], cwd=NODE_PROJECT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._numbers = itertools.count()
        self._replies = defaultdict(Future)
        threading.Thread(target=self._read, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._process.stdin.close()
        self._process.wait(PATIENCE)

    def _read(self):
        for line in self._process.stdout:
            reply = json.loads(line)
            if (waiter := self._replies.pop(reply["id"])).set_running_or_notify_cancel():
                waiter.set_result(reply["state"])

    def call(self, page, method, *args):
        """Sent at once; await it for the outcome."""
        reply = asyncio.wrap_future(self._replies[number := next(self._numbers)])
        request = {"id": number, "page": page, "method": method, "args": args}
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        return asyncio.wait_for(reply, PATIENCE)

    async def open(self, kind, url, *, tools=None, **options):
        page = Page(self, next(self._numbers), kind)
        await page.open({"kind": kind, "url": url, "tools": tools or {}, **options})
        return page


class Page:
    def __init__(self, pages, number, kind):
        self._pages = pages
        self._number = number
        self.kind = kind

    def __getattr__(self, method):
        def call(*args, **options):
            reply = self._pages.call(self._number, method, *args, *([options] if options else []))
            return asyncio.ensure_future(self._seen(reply))

        return call

    async def _seen(self, reply):
        state = await reply
        assert "thrown" not in state, state["thrown"]
        assert state["warnings"] == []
        responses = [events_in(body) for body in state.pop("bodies")]
        if self.kind == "ag-ui":
            for event in itertools.chain(*responses):
                assert not _AGUI_EVENT.validate_python(event).model_extra
        return SimpleNamespace(**state, responses=responses)

    async def shows(self, condition):
        async def seen():
            return condition(state := await self.state()) and state

        return await until(seen)
