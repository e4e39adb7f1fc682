"""The MCP server through which an agent lists and calls its session's tools."""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Awaitable, Callable, Sequence

import msgspec
from aiohttp import web

from turngate.drivers.acp.content import prompt_blocks
from turngate.drivers.proxy.local_server import has_key, refusal
from turngate.protocol.errors import METHOD_NOT_FOUND
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.tools import HOST_PREFIX, Answer, Tool
from turngate.version import __version__

PREFIX = "tools"
SERVER_NAME = "host"
PROGRESS_INTERVAL = 10.0
"""Seconds between the signs of life that keep an agent waiting for a call."""
LIST_WAIT = 2.0
"""Seconds for an agent to fetch a new list of tools. One that does not is restarted before its next turn."""

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_MAX_NAME_LENGTH = 64 - len(f"mcp__{SERVER_NAME}__")
"""Providers take 64 characters, and agents put this much in front."""
_SETTLE = 0.05
"""Seconds for an agent to take in a list that it has been sent."""


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str = ""
    params: JsonObject | None = None


class ToolServer:
    def __init__(self) -> None:
        self.key = secrets.token_hex(24)
        self.by_name: dict[str, Tool] = {}
        self.run_call: Callable[[Tool, JsonObject], Awaitable[Answer]] | None = None
        """Set while a turn runs."""
        self._listing: list[JsonObject] = []
        self._last_listed: list[JsonObject] | None = None
        self._listed = asyncio.Event()
        self._listeners: set[asyncio.Event] = set()
        self._calls: dict[str, asyncio.Future[Answer]] = {}

    @property
    def outdated(self) -> bool:
        """Whether the agent holds another list than the present one."""
        return self._last_listed not in (None, self._listing)

    def offer(self, tools: Sequence[Tool]) -> bool:
        """Replace the tools. Returns whether the agent has been told, and so may fetch them."""
        self.by_name = {_name_of(tool): tool for tool in tools}
        self._listing = [_describe(name, tool) for name, tool in self.by_name.items()]
        if not self.outdated:
            return False
        self._listed.clear()
        for changed in self._listeners:
            changed.set()
        return bool(self._listeners)

    async def until_listed(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._listed.wait(), LIST_WAIT)
            await asyncio.sleep(_SETTLE)

    async def handle(self, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        if not has_key(request, self.key):
            return refusal(401, "this is not the key of the session's tools")
        if request.method == "GET":
            return await self._announce_changes(request)
        if request.method != "POST":
            return refusal(405, "this server takes GET and POST")
        try:
            if len(body) > MAX_MESSAGE_BYTES:
                return refusal(413, f"the message is over {MAX_MESSAGE_BYTES} bytes")
            message = msgspec.json.decode(body, type=_Message)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return refusal(400, "the body must be one JSON-RPC message")
        params = message.params or {}
        if message.id is None or not message.method:
            call = self._calls.get(str(params.get("requestId")))
            if call and message.method == "notifications/cancelled":
                call.cancel()
            return web.Response(status=202)
        if message.method == "tools/call":
            return await self._call(request, message.id, params)
        reply = {"jsonrpc": "2.0", "id": message.id, **self._answer(message.method, params)}
        return web.Response(body=encode(reply), content_type="application/json")

    def _answer(self, method: str, params: JsonObject) -> JsonObject:
        if method == "initialize":
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": SERVER_NAME, "version": __version__},
            }
            return {"result": result}
        if method == "tools/list":
            self._last_listed = self._listing
            self._listed.set()
            return {"result": {"tools": self._listing}}
        if method == "ping":
            return {"result": {}}
        return {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}

    async def _announce_changes(self, request: web.BaseRequest) -> web.StreamResponse:
        stream, changed = await _open_stream(request), asyncio.Event()
        self._listeners.add(changed)
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), PROGRESS_INTERVAL)
                due = changed.is_set()
                changed.clear()
                await _send(stream, {"method": "notifications/tools/list_changed"} if due else None)
        finally:
            self._listeners.discard(changed)

    async def _call(
        self, request: web.BaseRequest, call_id: int | str, params: JsonObject
    ) -> web.StreamResponse:
        """If the agent cancels the call or hangs up, it is withdrawn, as nobody would get its result."""
        stream, meta = await _open_stream(request), params.get("_meta")
        token = meta.get("progressToken") if isinstance(meta, dict) else None
        call = self._calls[str(call_id)] = asyncio.ensure_future(self._run(params))
        try:
            for count in itertools.count(1):
                if (await asyncio.wait([call], timeout=PROGRESS_INTERVAL))[0]:
                    break
                progress = {"progressToken": token, "progress": count}
                notification = {"method": "notifications/progress", "params": progress}
                await _send(stream, None if token is None else notification)
            answer = Answer("the call was cancelled", True) if call.cancelled() else call.result()
            result = {"content": prompt_blocks(answer.content), "isError": answer.is_error}
            await _send(stream, {"id": call_id, "result": result})
            return stream
        finally:
            call.cancel()
            self._calls.pop(str(call_id), None)

    async def _run(self, params: JsonObject) -> Answer:
        name, arguments = str(params.get("name")), params.get("arguments") or {}
        if self.run_call is None:
            return Answer("tools can be called only during a turn", True)
        if (tool := self.by_name.get(name)) is None:
            return Answer(f"there is no tool '{name[:200]}' now", True)
        if not isinstance(arguments, dict):
            return Answer("the arguments must be an object", True)
        return await self.run_call(tool, arguments)


def _name_of(tool: Tool) -> str:
    name = tool.advertised.removeprefix(HOST_PREFIX)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 9]}_{digest(name)[:8]}"


def _describe(name: str, tool: Tool) -> JsonObject:
    """MCP clients refuse a whole list in which one schema does not say that it is an object."""
    return {
        "name": name,
        "description": tool.description,
        "inputSchema": {"properties": {}, **tool.parameters, "type": "object"},
        "annotations": {"readOnlyHint": tool.capability == "read"},
    }


async def _open_stream(request: web.BaseRequest) -> web.StreamResponse:
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await stream.prepare(request)
    await _send(stream, None)
    return stream


async def _send(stream: web.StreamResponse, message: JsonObject | None) -> None:
    """With no message, this only keeps the connection open."""
    await stream.write(b"data: %b\n\n" % encode({"jsonrpc": "2.0", **message}) if message else b":\n\n")
