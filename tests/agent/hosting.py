"""A gateway whose runtimes are the agents in `samples/`."""

import json
from contextlib import contextmanager
from pathlib import Path

import certifi

from tests.support.chat import CLICK, LOOK, Chat
from tests.support.gateway import KEY, Gateway

SAMPLES = Path(__file__).with_name("samples")
SECRET = "the-agents-own-key"


@contextmanager
def hosting(folder, modules, *, provider=None, **limits):
    """Each runtime has one process, started when first needed. The log may hold agents' tracebacks."""
    env = {"RUNS": str(folder / "runs"), "OPENAI_API_KEY": SECRET}
    if provider:  # OpenAI's client refuses the empty CA bundle that tests give their processes.
        env |= {"OPENAI_BASE_URL": provider.url, "SSL_CERT_FILE": certifi.where()}
    common = {"kind": "python", "folder": str(SAMPLES), "env": env, "min_processes": 0, "max_processes": 1}
    runtimes = {name: common | {"agent": f"{name}:agent"} for name in modules}
    if "connected" in runtimes:
        runtimes["connected"]["deps"] = "connected:deps"
    config = {"runtimes": runtimes, "auth": {"api_keys": [KEY]}, "limits": {"drain_timeout": 0, **limits}}
    gateway = Gateway(folder, config)
    gateway.start()
    try:
        yield gateway
    finally:
        gateway.stop()


async def open_chat(gateway, runtime, provider=None, *, tools=(CLICK, LOOK), **body):
    session = await gateway.create(runtime=runtime, tools=list(tools), **body)
    return Chat(gateway, provider, session["id"])


def runs(chat):
    """The agent's own tools that have run in that session, with their arguments."""
    file = chat.gateway.folder / "runs"
    notes = map(json.loads, file.read_text().splitlines() if file.exists() else ())
    return [(note["tool"], note["args"]) for note in notes if note["session"] == chat.id]


async def answer(chat, method, **params):
    """Answer the session's one open request, and return it."""
    (request,) = await chat.gateway.pending(chat.id)
    await chat.call(method, requestId=request["requestId"], **params)
    return request
