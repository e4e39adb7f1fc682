"""The real Oda under its driver, with no gateway in front."""

import asyncio
import contextlib
import importlib.util
import json
import sys
from pathlib import Path

from tests.support.needs import need
from tests.support.waiting import PATIENCE, until
from turngate.drivers.base import SessionSpec
from turngate.drivers.oda.driver import OdaDriver
from turngate.settings import Settings

KEY = "sk-oda-test-key"
MODEL = "main/small"
OURS = [sys.executable, "-m", "turngate", "runtime", "--protocol", "oda"]
THREE_METHODS = [sys.executable, str(Path(__file__).with_name("three_methods.py")), *OURS]


def oda_installed():
    return importlib.util.find_spec("deepseek_harness_runtime") is not None


def oda_program():
    need(oda_installed(), "the `oda` extra is not installed")
    return str(importlib.import_module("deepseek_harness_runtime").bundled_runtime_path())


def oda_driver(data_dir, provider, *, settings=None, **runtime):
    if "command" not in runtime:
        oda_program()
    served = {"base_url": provider.url, "api_key": KEY}
    values = {
        "data_dir": data_dir,
        "model": MODEL,
        "providers": {
            "main": {**served, "models": ["small", "large"], "max_output_tokens": 4321},
            "claude": {**served, "api": "anthropic", "models": ["opus"]},
        },
        "runtimes": {"oda": {"kind": "oda", **runtime}},
        "limits": {"rpc_timeout": PATIENCE},
    }
    return OdaDriver("oda", Settings(**values | (settings or {})))


@contextlib.asynccontextmanager
async def running(driver, on_lost=lambda reason: None):
    runtime = driver.runtime(None)
    await runtime.start(on_lost)
    try:
        yield runtime
    finally:
        await runtime.stop()


async def open_session(runtime, model=MODEL, **spec):
    return await runtime.open(SessionSpec(model, **spec))


class RecordingSink:
    """A sink that starts a turn and keeps what it hears. A rewind is kept as an event of that type."""

    def __init__(self, session, content):
        self.events = []
        self._ending = asyncio.get_running_loop().create_future()
        session.start_turn(content, self)

    def event(self, tag, raw):
        event = json.loads(raw)
        assert event["type"] == tag
        assert not self.over
        self.events.append(event)

    def rewind(self):
        self.events.append({"type": "rewind"})

    def ended(self, stop_reason, error=None, retryable=False):
        self.error, self.retryable = error, retryable
        self._ending.set_result(stop_reason)

    def lost(self, reason):
        self.error = reason
        self._ending.set_result("lost")

    @property
    def over(self):
        return self._ending.done()

    @property
    def tags(self):
        return [event["type"] for event in self.events]

    @property
    def text(self):
        return "".join(event["text"] for event in self.all("token"))

    def all(self, tag):
        return [event for event in self.events if event["type"] == tag]

    async def next(self, tag, count=1):
        """The event of that type that comes `count`th."""
        await until(lambda: len(self.all(tag)) >= count or self.over)
        assert len(self.all(tag)) >= count, (self.events, self.error)
        return self.all(tag)[count - 1]

    async def ending(self):
        return await asyncio.wait_for(self._ending, PATIENCE)


async def complete(session, content):
    sink = RecordingSink(session, content)
    assert await sink.ending() == "completed", sink.error
    return sink
