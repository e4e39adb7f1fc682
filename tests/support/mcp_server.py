"""An MCP server for tests, built on the official package. It records every call that it gets.

`python mcp_server.py RECORD` serves stdio, and `HttpMcpServer(record)` serves HTTP from a thread. RECORD is a
file with a JSON line for each call, and for each call that was cancelled. Calls with a `hold` argument wait
until a file of that name exists.
"""

import asyncio
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

SCHEMA = {"type": "object", "properties": {"tag": {"type": "string"}, "sum": {"type": "integer"}}}


def recorded(record):
    lines = Path(record).read_text().splitlines() if Path(record).exists() else []
    return [json.loads(line) for line in lines]


def make_server(record):
    def write(entry):
        with open(record, "a") as file:
            file.write(json.dumps(entry) + "\n")

    async def list_tools(context, params):
        """One tool to a page. A caller with `X-User` also gets a tool named after that user."""
        user = context.request and context.request.headers.get("x-user")
        names = ["pay", "look", *([f"of-{user}"] if user else [])]
        page = int(params.cursor) if params and params.cursor else 0
        hints = types.ToolAnnotations(read_only_hint=names[page] != "pay")
        tool = types.Tool(name=names[page], input_schema=SCHEMA, annotations=hints)
        return types.ListToolsResult(tools=[tool], next_cursor=str(page + 1) if names[page + 1 :] else None)

    async def call_tool(context, params):
        args, headers = params.arguments, dict(context.request.headers) if context.request else {}
        trace = {key: value for key, value in (params.meta or {}).items() if key == "traceparent"}
        write({"tool": params.name, "args": args, "headers": headers, "pid": os.getpid(), **trace})
        try:
            await anyio.sleep(args.get("seconds", 0))
            while "hold" in args and not os.path.exists(args["hold"]):
                await anyio.sleep(0.02)
        except anyio.get_cancelled_exc_class():
            write({"cancelled": args.get("tag")})
            raise
        return types.CallToolResult(content=[types.TextContent(text=f"{args.get('tag')} done")])

    return Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


class HttpMcpServer:
    def __init__(self, record, port=0):
        self.record = record
        self.port = port

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        app = make_server(self.record).streamable_http_app()
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.2))
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._server.serve([listener])), daemon=True
        )
        self._thread.start()
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.01)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()


async def _serve_stdio(server):
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(_serve_stdio, make_server(sys.argv[1]))
