"""What a page tells its session: the tools that it has, and that it is going."""

from collections.abc import Hashable
from typing import Any

from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.commands.queries import SessionQueries
from turngate.sessions.machine import choices
from turngate.sessions.machine.tools.page_offers import Page


class PageCommands(SessionQueries):
    async def set_page_tools(
        self, caller: Caller, socket: Hashable, tab: str, declarations: list[Any]
    ) -> views.Tools:
        """Make that socket a page with these tools, until `socket_closed`. This works during a turn too."""
        presets, asked = self.resources.presets, check_tools(declarations)
        if caller.operator and self.config.owner is not None and not asked:
            self._page_left(socket)  # An operator who only watches is not one of the user's pages.
            return await self.tools()
        bare = frozenset(
            tool.name for tool, entry in zip(asked, declarations, strict=True) if len(entry) == 1
        )
        current = presets.resolve_without_prompt(self.config)
        choices.check_page_tools(presets, current, caller, asked, bare)
        choices.require(not asked or (await self.capabilities()).tools, "host tools")
        if not caller.operator:
            asked = [_within(tool, self.resources.limits.tool_timeout) for tool in asked]
        known = {tool.name: tool for tool in current.offered}
        if new := [t for t in asked if t != known.get(t.name) and not (t.name in bare and t.name in known)]:
            await self.resources.checker.check_schemas(self.owner_or_id, new)
            self.check_memory()
            await self.resources.quotas.check_bytes(caller)
        page = Page(tab, {tool.name: tool for tool in asked}, bare, caller.operator)
        with self._step() as machine:
            machine.calls.page_declared(socket, page)
            machine.pages_changed()
        return await self.tools()

    def expect_page(self) -> None:
        """A tool is loading another page. Hold back its result until that page has declared its tools."""
        with self._step() as machine:
            if machine.attempt and machine.attempt.capabilities.live_tools:
                machine.calls.expect_page()

    def socket_closed(self, socket: Hashable) -> None:
        """Drop the socket's tools. Its claims expire after `claim_grace`, unless another renews them."""
        self.machine.calls.holder_left(socket)
        self._page_left(socket)

    def _page_left(self, socket: Hashable) -> None:
        if self.machine.calls.page_left(socket) and self.refusal is None:
            self.machine.pages_changed()
            self.run_effects()


def _within(tool: Tool, limit: float) -> Tool:
    """Only the operator's tools may take longer than the limit."""
    return replace(tool, timeout=limit) if tool.timeout and tool.timeout > limit else tool
