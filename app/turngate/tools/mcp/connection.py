"""One connection to an MCP server, from its handshake until it fails or is closed. It is never reopened."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import anyio
from mcp import types
from mcp.client import Client, MCPMessage, SendNext
from mcp.shared.exceptions import MCPError

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.utils.redact import hide_keys
from turngate.sessions.toolsets import ToolsetError
from turngate.settings.tables.mcp import McpServer
from turngate.tools.mcp.errors import explain, is_server_answer
from turngate.tools.mcp.http import http_transport
from turngate.tools.mcp.limits import OutputMeter
from turngate.tools.mcp.listing import ToolLister
from turngate.tools.mcp.results import to_answer
from turngate.tools.mcp.stdio import stdio_transport
from turngate.version import __version__

START_TIMEOUT = 60.0
"""Seconds for the handshake and the first list. A package runner may have to install the server first."""
LIST_MAX_AGE = 10.0
"""An older list is read again before it is used, since not every server reports changes or restarts."""
IDLE_TIMEOUT = 600.0
"""An HTTP connection is closed after this many seconds without use."""
_MAX_REASON_LENGTH = 500

# The package's warnings quote what servers send. We report each failure ourselves.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class McpConnection:
    """`on_change` is called when a list has been read, and when the connection fails."""

    def __init__(
        self,
        settings: McpServer,
        lister: ToolLister,
        headers: Mapping[str, str],
        call_timeout: float,
        on_change: Callable[["McpConnection"], None],
    ) -> None:
        self.tools: dict[str, Tool] = {}
        self.listed = False
        self.closed_at: float | None = None
        self.failure: str | None = None
        """Why it closed, for the operator, unless we closed it."""
        self.timed_out = False
        self.calls = 0
        self.listing_since = time.monotonic()
        self.up_to_date = asyncio.Event()
        """Clear while the list is being read. It is set for good once the connection is closed."""
        self.lister = lister
        self._settings = settings
        self._headers = headers
        self._call_timeout = call_timeout
        self._on_change = on_change
        self._client: Client | None = None
        self._changed = False
        self._list_wanted = asyncio.Event()
        self._meter = OutputMeter(self._fail)
        self._scope = anyio.CancelScope()

    def refresh(self) -> None:
        """Begin to read the list again, if it has changed or is old."""
        old = time.monotonic() - self.listing_since > LIST_MAX_AGE
        if self.up_to_date.is_set() and self.closed_at is None and (old or self._changed):
            self.listing_since = time.monotonic()
            self.up_to_date.clear()
            self._list_wanted.set()

    async def call(self, name: str, arguments: JsonObject) -> Answer:
        """Send the call once. Cancelling this tells the server to stop."""
        if self._client is None or self.closed_at is not None:
            raise ToolsetError("its server is unavailable")
        self.calls += 1
        try:
            # `Client.call_tool` would send it again in some cases.
            result = await self._client.session.call_tool(name, arguments, allow_input_required=True)
        except Exception as error:
            if isinstance(error, MCPError) and is_server_answer(error):
                result = types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)
            else:
                failure = explain(error)
                if failure.disconnects and self.calls == 1:  # Other calls may still get their results.
                    self._fail(failure.reason)
                reason = self.without_secrets(self.failure or failure.reason)[:_MAX_REASON_LENGTH]
                raise ToolsetError(reason, may_have_run=failure.may_have_run) from None
        finally:
            self.calls -= 1
        if not isinstance(result, types.CallToolResult):
            return Answer("the tool asked for more input, which this gateway cannot give it", True)
        return to_answer(result, self._settings.secrets)

    def without_secrets(self, text: str) -> str:
        return hide_keys(text, [*self._settings.secrets, *self._headers.values()])

    def close(self) -> None:
        if self.closed_at is None:
            self.closed_at, self.tools = time.monotonic(), {}
            self.up_to_date.set()
            self._scope.cancel()

    async def run(self) -> None:
        """Returns once the connection is closed and its process has gone."""
        self._set_timeout(max(START_TIMEOUT, self._settings.list_timeout))
        try:
            with self._scope:
                async with self._new_client() as client, anyio.create_task_group() as tasks:
                    self._client = client
                    tasks.start_soon(self._listen, client)
                    await self._keep_list(client)
        except Exception as error:
            self._fail(explain(error).reason)
        finally:
            self._timer.cancel()
            self.close()

    def _new_client(self) -> Client:
        settings = self._settings
        if settings.url:
            transport = http_transport(settings.url.get_secret_value(), self._headers, self._meter)
        else:
            env = {name: value.get_secret_value() for name, value in settings.env.items()}
            transport = stdio_transport(settings.command or (), env, self._meter, self._fail)
        return Client(
            transport,
            client_info=types.Implementation(name="turngate", version=__version__),
            message_handler=self._on_message,
            middleware=[self._count_request, self.lister],
            cache=None,
            # The tool has run by then, and a schema of the server's could take any time to check.
            validate_tool_results=False,
        )

    async def _keep_list(self, client: Client) -> None:
        while True:
            self._changed = False
            try:
                self.tools = await self.lister.read(client)
            except Exception as error:
                # A list that fails must not cost the calls under way their results.
                if not self.calls:
                    self._fail(explain(error).reason)
                    return
            self._timer.cancel()
            self.listed = True
            self.up_to_date.set()
            self._on_change(self)
            await self._wait_until_list_wanted()
            # A server that runs one call at a time answers nothing else meanwhile.
            self._set_timeout(self._settings.list_timeout + (self._call_timeout if self.calls else 0))

    async def _wait_until_list_wanted(self) -> None:
        while not self._list_wanted.is_set():
            with anyio.move_on_after(IDLE_TIMEOUT):
                await self._list_wanted.wait()
            if self._settings.url and not self.calls and not self._list_wanted.is_set():
                self.close()
        self._list_wanted.clear()

    async def _listen(self, client: Client) -> None:
        """Since the revision of 2026-07-28, a server reports changes only to a client that subscribes."""
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with contextlib.suppress(MCPError, RuntimeError):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._changed = True

    async def _on_message(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed = True

    async def _count_request(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        self._meter.request_sent()
        return await call_next(message)

    def _set_timeout(self, seconds: float) -> None:
        def expire() -> None:
            self.timed_out = True
            self._fail(f"it did not list its tools in {seconds:g} seconds")

        self._timer = asyncio.get_running_loop().call_later(seconds, expire)

    def _fail(self, reason: str, stderr: str = "") -> None:
        if self.closed_at is None:
            self.failure = self.without_secrets(reason)[:_MAX_REASON_LENGTH]
            if stderr.strip() and not self.listed:  # Later on, it might quote a call's arguments.
                tail = self.without_secrets(stderr).strip()[-_MAX_REASON_LENGTH:]
                self.failure += f"; its stderr ends: {tail}"
            self.close()
            self._on_change(self)
