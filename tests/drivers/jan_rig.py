"""Runs the Jan driver's real processes for a test, and records what their turns say."""

import asyncio
import json

from tests.drivers.end_to_end.standin import launches, received, standin
from tests.support.waiting import until
from turngate.drivers.base import SessionSpec
from turngate.drivers.factory import make_driver
from turngate.settings import Settings


class RecordingSink:
    """A `TurnSink` that keeps everything."""

    def __init__(self):
        self.events, self.messages, self.endings = [], [], []
        self.after = {}
        """By tag: called once, at the very moment that event is heard."""

    def event(self, tag, raw):
        self.events.append(json.loads(bytes(raw)))
        self.after.pop(tag, lambda: None)()

    def history(self, messages, replace):
        self.messages = ([] if replace else self.messages) + messages

    def ended(self, stop_reason, error=None, retryable=False):
        self.endings.append((stop_reason, error, retryable))

    def lost(self, reason):
        self.endings.append(("lost", reason, True))

    def of(self, tag):
        return [event for event in self.events if event["type"] == tag]

    @property
    def text(self):
        return "".join(event["text"] for event in self.of("token"))

    async def nth(self, tag, number=1):
        await until(lambda: len(self.of(tag)) >= number)
        return self.of(tag)[number - 1]

    async def ending(self):
        [ending] = await until(lambda: self.endings)
        return ending


def begin(session, content, **after):
    sink = RecordingSink()
    sink.after = after
    session.start_turn(content, sink)
    return sink


async def say(session, content):
    sink = begin(session, content)
    assert await sink.ending() == ("completed", None, False)
    return sink


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "standin.log"
        self.losses = []
        self.runtimes = []

    def standin(self, *flags, **config):
        return standin("--log", self.log, *flags, **config)

    def driver(self, config, **settings):
        settings = {"providers": {"main": {"base_url": "http://127.0.0.1:9/v1"}}, **settings}
        return make_driver("r", Settings(data_dir=self.folder / "data", runtimes={"r": config}, **settings))

    async def start(self, config, owner=None, **settings):
        self.runtimes.append(runtime := self.driver(config, **settings).runtime(owner))
        await runtime.start(self.losses.append)
        return runtime

    async def session(self, *flags, rpc_timeout=60, **spec):
        """A session in a new stand-in."""
        runtime = await self.start(self.standin(*flags), limits={"rpc_timeout": rpc_timeout})
        return await runtime.open(SessionSpec("main/m", **spec))

    def launches(self):
        return launches(self.log)

    def sent(self, method):
        return [params for _, params in received(self.log, method)]

    async def stop(self):
        await asyncio.gather(*(runtime.stop() for runtime in self.runtimes))
