"""A real `turngate serve` on loopback, and clients for it.

    async def test_something(tmp_path, provider):
        config = {**provider_config(provider), "limits": {"claim_grace": 0.2}}    # turngate.toml as a dict
        with Gateway(tmp_path, config) as gateway:             # fixtures: `gateway`, `start_gateway`
            session = await gateway.create(tools=[{"name": "click"}])
            async with gateway.socket(session["id"]) as socket:
                turn = await socket.call("turn/start", input="/call click {}")    # raises RpcError
                request = (await socket.next("item/tool_request"))["event"]
                await socket.call("tool/respond", requestId=request["request_id"], content="ok")
                assert (await socket.next("turn/completed"))["stopReason"] == "completed"
            response = await gateway.request("GET", "/v1/sessions", token=await gateway.token("ann"))
            gateway.kill(); gateway.start()                    # the same port and data folder

`Gateway` itself is synchronous and belongs to no event loop, so a whole module may share one. Requests carry
the operator's `key` unless `token` names another credential, or is None for none. Leaving the
`with` block fails the test if the gateway logged a traceback.
"""

import asyncio
import json
import os
import re
import select
import signal
import ssl
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import tomli_w
from websockets.asyncio.client import connect

from tests.support import forked
from tests.support.ports import free_port
from tests.support.sockets import RpcError, Socket
from tests.support.stdio import NO_CA_BUNDLE
from tests.support.waiting import PATIENCE, until

__all__ = ["KEY", "Gateway", "RpcError", "Socket", "provider_config"]

KEY = "operator-key-for-tests-0123456789"
COMMAND = [sys.executable, "-m", "turngate"]
OPERATOR = object()
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the CA bundle would cost more than a request
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "PYTHONPATH")
_CLOCK_AHEAD = "import time; time.time = lambda real=time.time: real() + {}\n"


def provider_config(provider, api="openai"):
    """Settings that make a scripted provider the default model."""
    main = {"api": api, "base_url": provider.url, "api_key": "provider-key-for-tests", "models": ["scripted"]}
    return {"model": "main/scripted", "providers": {"main": main}}


class Gateway:
    forks = False
    """Skip the imports by forking. Tests do, but not benchmarks, which measure start-up and memory."""
    prepare = None
    """A function that the forked process calls first."""

    def __init__(
        self, folder, config=None, *, env=None, args=(), port=0, command=None, terminal=False, prelude=None
    ):
        self.folder = Path(folder)
        self.config = config or {}
        self.env = env or {}
        self.args = list(args)
        self.port = port or free_port()
        self.command = command or COMMAND
        self.data_dir = self.folder / "data"
        self.process = None
        self._terminal = os.openpty() if terminal else None
        """With `terminal`, stdout is one, and `link` is the console's address with its sign-in code."""
        if self.config.get("limits", {}).get("tokens_per_day"):
            # The count starts again at midnight UTC, so this gateway's day begins now.
            prelude = _CLOCK_AHEAD.format(86400 - time.time() % 86400) + (prelude or "")
        if prelude:  # Python source, for the forked process to run first
            self.prepare = partial(exec, prelude, {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.stop()
        for descriptor in self._terminal or ():
            os.close(descriptor)
        if failure:
            print(self.log[-20_000:], file=sys.stderr)
        else:
            assert "Traceback" not in self.log, self.log[self.log.index("Traceback") - 500 :][:8000]

    # The process

    def launch(self):
        """Start the process without waiting for it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "turngate.toml").write_text(tomli_w.dumps(self.config))
        # The client that fetches signing keys refuses an empty bundle.
        bundle = {} if "jwks_url" in self.config.get("auth", {}) else NO_CA_BUNDLE
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | bundle | self.env
        arguments = ["serve", "--port", str(self.port), "--data-dir", self.data_dir, *self.args]
        (self.folder / "stdout").write_text("")
        stdout = os.ttyname(self._terminal[1]) if self._terminal else self.folder / "stdout"
        with open(stdout, "w") as out, open(self.folder / "stderr", "a") as err:
            options = {"cwd": self.folder, "env": env, "stdout": out, "stderr": err}
            if self.forks and self.command is COMMAND and "PYTHONPATH" not in self.env:
                self.process = forked.Forked(arguments, prepare=self.prepare, **options)
            else:
                self.process = subprocess.Popen([*self.command, *arguments], **options)

    def start(self):
        self.launch()
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"console: ((http://\S+?:(\d+)\S*)/(#code=\S+)?)\n", self.output)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(f"the gateway did not start:\n{self.log[-4000:]}")
            time.sleep(0.02)
        self.link, self.url, self.port = found[1], found[2], int(found[3])

    def stop(self):
        """SIGTERM, and the exit code."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def run(self, *arguments):
        """Another `turngate` command, on this gateway's configuration and data. A `CompletedProcess`."""
        (self.folder / "turngate.toml").write_text(tomli_w.dumps(self.config))
        return forked.run(*arguments, "--data-dir", self.data_dir, cwd=self.folder, timeout=PATIENCE)

    @property
    def key(self):
        """The first configured operator key, or the generated one, or None."""
        file = self.data_dir / "operator.key"
        generated = file.read_text("utf-8-sig").strip() if file.exists() else None
        return next(iter(self.config.get("auth", {}).get("api_keys", ())), generated)

    @property
    def output(self):
        while self._terminal and select.select(self._terminal[:1], [], [], 0)[0]:
            with open(self.folder / "stdout", "ab") as file:
                file.write(os.read(self._terminal[0], 4096).replace(b"\r", b""))
        return (self.folder / "stdout").read_text()

    @property
    def log(self):
        return (self.folder / "stderr").read_text(errors="replace")

    async def runtime_pids(self):
        runtimes = (await self.get("/v1/runtimes"))["runtimes"]
        return [process["pid"] for runtime in runtimes for process in runtime["processes"] if process["pid"]]

    async def kill_runtimes(self, number=signal.SIGKILL):
        pids = await self.runtime_pids()
        for pid in pids:
            with suppress(ProcessLookupError):  # one that was already stopping
                os.kill(pid, number)
        return pids

    # HTTP

    def headers(self, token=OPERATOR):
        if token is OPERATOR:
            token = self.key
        return {} if token is None else {"Authorization": f"Bearer {token}"}

    def client(self, token=OPERATOR):
        return httpx.AsyncClient(
            base_url=self.url, headers=self.headers(token), timeout=PATIENCE, verify=_NO_TLS, trust_env=False
        )

    async def request(self, method, path, body=None, *, token=OPERATOR, **options):
        """The `httpx.Response`, whatever its status."""
        if body is not None:
            options["content"] = json.dumps(body)
        async with self.client(token) as client:
            return await client.request(method, path, **options)

    async def ok(self, method, path, body=None, **options):
        """The JSON of a request that must succeed."""
        response = await self.request(method, path, body, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    async def get(self, path, **options):
        return await self.ok("GET", path, **options)

    async def create(self, *, token=OPERATOR, **body):
        return await self.ok("POST", "/v1/sessions", body, token=token)

    async def token(self, user, **body):
        return (await self.ok("POST", "/v1/tokens", {"user": user, **body}))["token"]

    async def turn(self, session_id, input, *, token=OPERATOR, wait=True, **body):
        body = {"input": input, "wait": wait, **body}
        return await self.ok("POST", f"/v1/sessions/{session_id}/turns", body, token=token)

    async def messages(self, session_id):
        return (await self.get(f"/v1/sessions/{session_id}/messages?limit=1000"))["messages"]

    async def events(self, session_id, after=0):
        """Every stored frame."""
        frames = []
        while page := (await self.get(f"/v1/sessions/{session_id}/events?after={after}"))["events"]:
            frames += page
            after = page[-1]["params"]["seq"]
        return frames

    async def pending(self, session_id):
        """Wait until the session has open requests, and return them."""

        async def requests():
            return (await self.get(f"/v1/sessions/{session_id}"))["pending"]

        return await until(requests)

    async def ended(self, session_id, turn_id):
        """Wait until that turn has ended, and return it."""

        async def turn():
            found = await self.get(f"/v1/sessions/{session_id}/turns/{turn_id}")
            return found["status"] == "ended" and found

        return await until(turn)

    @asynccontextmanager
    async def sse(self, path, *, token=OPERATOR, headers=None):
        """An async iterator of the stream's `data:` values, parsed."""

        async def values(response):
            rest = b""
            async for chunk in response.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: "):
                        yield json.loads(line[6:])

        headers = {"Accept": "text/event-stream", **(headers or {})}
        async with self.client(token) as client, client.stream("GET", path, headers=headers) as response:
            assert response.status_code == 200, await response.aread()
            yield values(response)

    # WebSocket

    def connect(self, session_id, *, token=OPERATOR, headers=None, origin=None, **query):
        """A bare `websockets` connection, to await or to enter."""
        url = httpx.URL(f"ws{self.url[4:]}/v1/sessions/{session_id}/ws", params=query)
        headers = self.headers(token) | (headers or {})
        options = {"max_size": None, "proxy": None, "ping_interval": None, "open_timeout": PATIENCE}
        return connect(str(url), additional_headers=headers, origin=origin, close_timeout=1, **options)

    @asynccontextmanager
    async def socket(self, session_id, **options):
        """A `Socket` that has had its `session/attached`, or has been closed."""
        socket = Socket(await self.connect(session_id, **options))
        reading = asyncio.create_task(socket.read())
        try:
            await socket.wait(lambda: socket.session or socket.close_code)
            yield socket
        finally:
            if not reading.done():  # on Python 3.11, closing again can fail inside asyncio
                await socket.connection.close()
            reading.cancel()
