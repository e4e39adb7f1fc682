"""An application with the gateway mounted in it, on a plain uvicorn. Takes `turngate serve`'s arguments."""

import argparse
import socket
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import uvicorn
from fastapi import FastAPI

import turngate

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--data-dir", type=Path)
parser.add_argument("--forget-running", action="store_true")
given, _ = parser.parse_known_args()

gateway = turngate.create_app(turngate.load_settings().model_copy(update={"data_dir": given.data_dir}))
listener = socket.create_server(("127.0.0.1", given.port))


@asynccontextmanager
async def lifespan(app):
    async with nullcontext() if given.forget_running else turngate.running(gateway):
        print(f"console: http://127.0.0.1:{listener.getsockname()[1]}/tools/agents/", flush=True)
        yield


app = FastAPI(lifespan=lifespan)
app.get("/own")(lambda: "the outer app's")
app.mount("/tools/agents", gateway)
uvicorn.Server(uvicorn.Config(app, access_log=False, timeout_graceful_shutdown=2)).run([listener])
