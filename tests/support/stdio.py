"""A small JSON-RPC client for a runtime subprocess.

    async with Runtime([sys.executable, "-m", "turngate.runtime"], home=tmp_path) as runtime:
        await runtime.handshake()
        session = await runtime.start_session(builtins=False, tools=[{"name": "clock"}])
        turn = await runtime.start_turn(session, "What time is it?")
        request = await turn.event("tool_request")                # the next one not yet taken
        await runtime.call("tool/respond", requestId=request["request_id"], content="noon")
        assert (await turn.completed())["stopReason"] == "completed"
        assert turn.text == "It is noon."

        error = await runtime.refusal("session/resume", sessionId="none")    # {code, message, data}

`runtime.frames` holds every frame from stdout in order, and `runtime.noise` every other line.
"""

import asyncio
import collections
import contextlib
import itertools
import json
import os
import signal

from tests.support.forked_pipes import PipedFork
from tests.support.waiting import PATIENCE

MAX_LINE_BYTES = 256 * 2**20
STDERR_TAIL_BYTES = 8 * 2**10
EXIT_PATIENCE = 10
HELLO = {"protocolVersion": 1, "clientInfo": {"name": "tests", "version": "1"}}

FORKED = "<turngate>"
"""As a command's first word, it runs `turngate` without the cost of its imports. See `forked.py`."""

NO_CA_BUNDLE = {"SSL_CERT_FILE": os.devnull}
"""No test calls a public server, and loading the bundle is a quarter of a runtime's start-up."""


class Runtime:
    """One process. With `home` it gets that as HOME and cwd, and nothing of our environment but PATH."""

    def __init__(self, command, *, home=None, env=None):
        self.frames = []
        self.noise = []
        self.stderr = b""
        self.home = home
        self._command = [str(word) for word in command]
        inherited = {"PATH": os.environ["PATH"], "HOME": str(home)} if home else os.environ
        self._env = {**inherited, **NO_CA_BUNDLE, **(env or {})}
        self._ids = itertools.count(1)
        self._changed = asyncio.Event()
        self._reading = asyncio.Event()
        self._ended = False

    async def __aenter__(self):
        if self._command[0] == FORKED:
            self.process = await PipedFork.start(self._command[1:], cwd=self.home or ".", env=self._env)
        else:
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
            self.process = await asyncio.create_subprocess_exec(
                *self._command, **pipes, env=self._env, cwd=self.home, process_group=0
            )
        self._reading.set()
        self._readers = [asyncio.create_task(self._read_stdout()), asyncio.create_task(self._read_stderr())]
        return self

    async def __aexit__(self, *exception):
        try:
            await self.close(EXIT_PATIENCE)
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            await self.process.wait()

    async def close(self, timeout=PATIENCE):
        """Close stdin, read what is left, and return the exit code."""
        self.resume_reading()
        self.process.stdin.close()
        async with asyncio.timeout(timeout):
            await asyncio.wait(self._readers)
            return await self.process.wait()

    def pause_reading(self):
        """Stop reading stdout, so that the pipe fills."""
        self._reading.clear()

    def resume_reading(self):
        self._reading.set()

    async def write(self, frame):
        """Send a frame, adding `jsonrpc`; bytes are sent as they are."""
        line = frame if isinstance(frame, bytes) else json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n"
        self.process.stdin.write(line)
        await self.process.stdin.drain()

    async def wait_for(self, matches, start=0):
        """The first frame from position `start` on that `matches`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while True:
                    for frame in self.frames[start:]:
                        if matches(frame):
                            return frame
                    if self._ended:
                        break
                    start = max(start, len(self.frames))
                    self._changed.clear()
                    await self._changed.wait()
        last = "\n".join(str(frame)[:400] for frame in self.frames[-8:])
        why = "stdout closed" if self._ended else f"{PATIENCE} s passed"
        raise AssertionError(f"{why} without the frame. Last frames:\n{last}\nstderr: {self.stderr!r}")

    async def request(self, method, params=None):
        """Send a request and return the whole reply."""
        request_id, start = next(self._ids), len(self.frames)
        await self.write(
            {"id": request_id, "method": method, **({} if params is None else {"params": params})}
        )
        return await self.wait_for(lambda frame: frame.get("id") == request_id, start)

    async def call(self, method, **params):
        """The result of a request that must succeed."""
        reply = await self.request(method, params)
        assert "result" in reply, f"{method} was refused: {reply}"
        return reply["result"]

    async def refusal(self, method, **params):
        """The error of a request that must fail."""
        reply = await self.request(method, params)
        assert "error" in reply, f"{method} was accepted: {reply}"
        return reply["error"]

    async def handshake(self, **extra):
        result = await self.call("initialize", **HELLO, **extra)
        await self.write({"method": "initialized"})
        return result

    async def start_session(self, **options):
        """Start a session, by default in the process's own directory, and return its id."""
        return (await self.call("session/start", **{"cwd": str(self.home or os.getcwd()), **options}))[
            "sessionId"
        ]

    async def start_turn(self, session_id, content, **params):
        start = len(self.frames)
        result = await self.call("turn/start", sessionId=session_id, input=content, **params)
        return Turn(self, session_id, result["turnId"], start)

    async def run_turn(self, session_id, content):
        """Start a turn and return it once it has ended."""
        turn = await self.start_turn(session_id, content)
        await turn.completed()
        return turn

    async def _read_stdout(self):
        line = bytearray()
        while await self._reading.wait() and (chunk := await self.process.stdout.read(2**16)):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                self._take(bytes(line + end))
                line.clear()
            line += rest
            assert len(line) <= MAX_LINE_BYTES
            self._changed.set()
        self._ended = True
        self._changed.set()

    def _take(self, line):
        try:
            frame = json.loads(line)
        except ValueError:
            frame = None
        if isinstance(frame, dict):
            self.frames.append(frame)
        else:
            self.noise.append(line)

    async def _read_stderr(self):
        while chunk := await self.process.stderr.read(2**16):
            self.stderr = (self.stderr + chunk)[-STDERR_TAIL_BYTES:]


class Turn:
    """The notifications of one turn, which are among the runtime's frames from position `start` on."""

    def __init__(self, runtime, session_id, turn_id, start=0):
        self.session_id = session_id
        self.id = turn_id
        self.start = start
        self._runtime = runtime
        self._taken = collections.Counter()

    def _owns(self, frame):
        return frame.get("params", {}).get("turnId") == self.id

    @property
    def frames(self):
        return [frame for frame in self._runtime.frames[self.start :] if self._owns(frame)]

    @property
    def tags(self):
        """Each notification's method so far, without `item/`."""
        return [frame["method"].removeprefix("item/") for frame in self.frames]

    def nested(self, tag):
        """Its subagents' events of that type."""
        return [wrapper["event"] for wrapper in self.events("subagent") if wrapper["event"]["type"] == tag]

    def events(self, tag):
        """The top-level events with that tag so far."""
        return [frame["params"]["event"] for frame in self.frames if frame["method"] == f"item/{tag}"]

    @property
    def text(self):
        return "".join(event["text"] for event in self.events("token"))

    async def event(self, tag):
        """Wait for the next event with that tag. Fails at once if the turn ends without it."""
        seen, wanted = itertools.count(), self._taken[tag]

        def settles(frame):
            if not self._owns(frame):
                return False
            return frame["method"] == "turn/completed" or (
                frame["method"] == f"item/{tag}" and next(seen) == wanted
            )

        frame = await self._runtime.wait_for(settles, self.start)
        assert frame["method"] != "turn/completed", f"no {tag} in {self.tags[-30:]}: {frame['params']}"
        self._taken[tag] += 1
        return frame["params"]["event"]

    async def completed(self):
        """Wait for `turn/completed` and return its params."""
        frame = await self._runtime.wait_for(
            lambda frame: self._owns(frame) and frame["method"] == "turn/completed", self.start
        )
        return frame["params"]
