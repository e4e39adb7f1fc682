"""One `[mcp.NAME]` as a toolset: its connections, and how long a turn waits for them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass

from turngate.protocol.jsonio import decode
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.utils.backoff import backoff
from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.machine.records import Call
from turngate.sessions.toolsets import ToolContext, ToolsetError
from turngate.settings.tables.mcp import McpServer
from turngate.tools.mcp.connection import McpConnection
from turngate.tools.mcp.headers import Headers, render_headers
from turngate.tools.mcp.limits import MAX_CONNECTIONS
from turngate.tools.mcp.listing import SchemaCache, ToolLister

logger = logging.getLogger(__name__)

SHORT_WAIT = 1.0
"""Seconds that a turn waits for a list from a server that is busy, or was too slow the last time."""
LONGEST_RETRY_DELAY = 10.0
STEADY_AFTER = 10.0
"""A connection that lasted this long is replaced at once when it fails."""
REPEAT_WARNING_AFTER = 60.0


@dataclass
class _Slot:
    connection: McpConnection
    opened_at: float
    failures: int
    """How many connections in a row failed early before this one."""
    late: bool = False
    """A turn has stopped waiting for the first list."""


class McpToolset:
    """Sessions share a connection only if their headers are the same, so lists and cookies stay apart."""

    def __init__(self, name: str, settings: McpServer, call_timeout: float, checker: ArgumentChecker) -> None:
        self._schemas = SchemaCache(checker)
        self._name = name
        self._settings = settings
        self._call_timeout = call_timeout
        self._slots: dict[Headers, _Slot] = {}
        """The least recently used comes first."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._slow = False
        """The last list came late or not at all, so a turn waits only `SHORT_WAIT` for the next."""
        self._down = False
        """The log says that it is unavailable or slow, and must say when it is back."""
        self._warned: dict[str, float] = {}

    def start(self) -> None:
        """Connect now, unless the headers depend on the session."""
        with contextlib.suppress(ToolsetError):
            self._slot(render_headers(self._settings, ToolContext(None, {})))

    async def close(self) -> None:
        for slot in self._slots.values():
            slot.connection.close()
        await asyncio.gather(*self._tasks)

    async def refresh(self, context: ToolContext) -> None:
        try:
            await self.connect(context, for_turn=True)
        except ToolsetError as error:
            self._warn(f"a session goes without its tools: {error}")

    def tools(self, context: ToolContext) -> list[Tool] | None:
        try:
            slot = self._slots.get(render_headers(self._settings, context))
        except ToolsetError:
            return []
        if slot and slot.connection.listed and slot.connection.closed_at is None:
            return list(slot.connection.tools.values())
        return [] if slot and (slot.connection.failure or slot.late) else None

    async def prepare(self, context: ToolContext, call: Call) -> Callable[[], Awaitable[Answer]]:
        connection = await self.connect(context)
        if connection.closed_at is not None:
            raise ToolsetError("its server is unavailable")
        name = call.tool_name.removeprefix(f"{self._name}_")
        # A call that was taken for a `read` may have skipped its approval, and may be run again.
        if name not in connection.tools or (call.read and connection.tools[name].capability != "read"):
            raise ToolsetError("its server has withdrawn or changed it")
        if not isinstance(arguments := decode(call.args), dict):
            raise ToolsetError("its arguments must be an object")
        return lambda: connection.call(name, arguments)

    async def connect(self, context: ToolContext, *, for_turn: bool = False) -> McpConnection:
        """The session's connection, once it has a current list or has failed. A turn waits less long."""
        headers = render_headers(self._settings, context)
        slot = self._slot(headers)
        was_working = slot.connection.listed and slot.connection.closed_at is None
        await self._wait_for_list(slot, for_turn)
        if was_working and slot.connection.closed_at is not None:  # The server may have restarted.
            slot = self._slot(headers)
            await self._wait_for_list(slot, for_turn)
        return slot.connection

    async def _wait_for_list(self, slot: _Slot, for_turn: bool) -> None:
        connection = slot.connection
        connection.refresh()
        if connection.up_to_date.is_set():
            return
        if not for_turn:
            await connection.up_to_date.wait()
            return
        wait = self._settings.list_timeout
        wait = min(wait, SHORT_WAIT) if self._slow or connection.calls else wait
        try:
            async with asyncio.timeout(connection.listing_since + wait - time.monotonic()):
                await connection.up_to_date.wait()
        except TimeoutError:
            if not connection.listed:
                self._slow = self._down = slot.late = True
                self._warn("it is slow to list its tools, so turns start without them")

    def _slot(self, headers: Headers) -> _Slot:
        slot = self._slots.pop(headers, None)
        if slot is None:
            self._make_room()
            slot = self._open(headers, 0)
        elif (closed_at := slot.connection.closed_at) is not None:
            steady = slot.connection.listed and closed_at - slot.opened_at >= STEADY_AFTER
            failures = 0 if steady else slot.failures
            delay = backoff(failures, longest=LONGEST_RETRY_DELAY) if failures else 0
            if time.monotonic() >= closed_at + delay:
                slot = self._open(headers, failures + 1)
        self._slots[headers] = slot
        return slot

    def _open(self, headers: Headers, failures: int) -> _Slot:
        lister = ToolLister(self._name, self._settings, self._schemas)
        connection = McpConnection(self._settings, lister, dict(headers), self._call_timeout, self._report)
        task = asyncio.create_task(connection.run(), context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return _Slot(connection, time.monotonic(), failures)

    def _make_room(self) -> None:
        if len(self._slots) >= MAX_CONNECTIONS:
            idle = next((key for key, slot in self._slots.items() if not slot.connection.calls), None)
            if idle is None:
                raise ToolsetError(f"all {MAX_CONNECTIONS} connections to its server are busy")
            self._slots.pop(idle).connection.close()

    def _report(self, connection: McpConnection) -> None:
        self._slow = connection.timed_out
        if connection.failure:
            self._down = True
            self._warn(f"its tools are unavailable: {connection.failure}")
            return
        if self._down:
            self._down = False
            logger.info("MCP server '%s' answers again", self._name)
        for note in connection.lister.notes:
            self._warn(connection.without_secrets(note))

    def _warn(self, text: str) -> None:
        """Every turn would repeat a warning, so each is logged once in `REPEAT_WARNING_AFTER`."""
        now = time.monotonic()
        self._warned = {said: at for said, at in self._warned.items() if now - at < REPEAT_WARNING_AFTER}
        if text not in self._warned:
            self._warned[text] = now
            logger.warning("MCP server '%s': %s", self._name, text)
