"""The relay that FastAPI's and asyncio's manuals lead to: no log, no users, no claims."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, WebSocket

queues: dict[str, asyncio.Queue[Any]] = {}


async def route(stdout: asyncio.StreamReader) -> None:
    async for line in stdout:
        message = json.loads(line)
        session_id = message["params"]["sessionId"] if "method" in message else message["id"]
        if session_id in queues:
            queues[session_id].put_nowait(message)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "benchmarks.speed.emitter", stdin=pipe, stdout=pipe
    )
    assert process.stdout
    app.state.stdin = process.stdin
    router = asyncio.create_task(route(process.stdout))
    yield
    router.cancel()
    process.kill()


app = FastAPI(lifespan=lifespan)


@app.websocket("/{session_id}")
async def relay(websocket: WebSocket, session_id: str) -> None:
    await websocket.accept()
    queue = queues[session_id] = asyncio.Queue()

    async def forward() -> None:
        while True:
            await websocket.send_json(await queue.get())

    sender = asyncio.create_task(forward())
    try:
        async for request in websocket.iter_json():
            app.state.stdin.write(json.dumps(request).encode() + b"\n")
            await app.state.stdin.drain()
    finally:
        sender.cancel()
        del queues[session_id]
