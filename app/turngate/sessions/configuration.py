"""What an authorized caller changes about a session between turns: its model, tools, title and history."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from turngate.access.caller import Caller
from turngate.drivers.base import RuntimeSession
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import SessionUpdated
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.commands import frame_size
from turngate.sessions.machine import choices, records
from turngate.sessions.queries import SessionQueries
from turngate.sessions.views import tools_view


class ConfigCommands(SessionQueries):
    async def set_model(self, caller: Caller, model: str) -> views.Model:
        catalog = self.resources.catalog
        model = choices.choose_model(catalog, caller, model)
        choices.require((await self.capabilities()).model_change, "changing the model")
        async with self._changing(caller):
            await self._tell_runtime(lambda loaded: loaded.set_model(str(catalog.route(model))))
            self.config.model = model
            self._updated(model=model)
        return views.Model(model)

    async def set_tools(self, caller: Caller, declarations: list[Any]) -> views.Tools:
        config = self.config
        asked = check_tools(declarations)
        frame_size(asked, "tools")
        choices.require(not asked or (await self.capabilities()).tools, "host tools")
        async with self._changing(caller):
            tools, locked = choices.choose_tools(config, caller, asked)
            self.machine.require_idle()
            if tools != config.tools:
                await self._tell_runtime(lambda loaded: loaded.set_tools(tools))
                self.machine.calls.forget_grants([tool.name for tool in config.tools if tool not in tools])
                config.tools, config.locked_tools = tools, locked
                self._updated(tools=tools_view(config).tools)
            return tools_view(config)

    async def set_agui_tools(self, caller: Caller, declarations: list[Any]) -> None:
        """Replace the tools of earlier AG-UI runs. One that was declared any other way stays as it is."""
        asked = check_tools(declarations)
        earlier = await self.archive.record(records.AGUI_TOOLS, list[Tool]) or []
        kept = {tool.name: tool for tool in self.config.tools if tool not in earlier}
        own = [tool for tool in asked if tool.name not in kept]
        wanted = {tool.name: tool for tool in (*kept.values(), *own)}
        if wanted != {tool.name: tool for tool in self.config.tools}:
            await self.set_tools(caller, [tool.for_caller() for tool in wanted.values()])
            self.log.put(records.AGUI_TOOLS, own)

    async def reset(self) -> views.Tools:
        async with self.lock:
            await self._tell_runtime(lambda loaded: loaded.reset())
            loaded, forgotten = self.runtime.loaded, self.state.resume
            self.state.resume = loaded.resume if loaded else None
            self.machine.reset()
            await self.flush()
            if forgotten and forgotten != self.state.resume:
                await self.resources.erase(self.config.runtime, forgotten)
            return tools_view(self.config)

    async def update(self, caller: Caller, changes: JsonObject) -> None:
        """Set `title`, `metadata` or both."""
        config = self.config
        async with self._changing(caller):
            if "metadata" in changes:
                chosen = choices.choose_metadata(config, caller, changes["metadata"] or {})
                config.metadata, config.locked_metadata = chosen
            config.title = changes.get("title", config.title)
            if changes:
                self._updated(**{name: getattr(config, name) for name in changes})

    @asynccontextmanager
    async def _changing(self, caller: Caller) -> AsyncIterator[None]:
        async with self.lock:
            self.check_memory()
            await self.resources.quotas.check_bytes(caller)
            self.check()
            yield
            await self.flush()

    async def _tell_runtime(self, change: Callable[[RuntimeSession], Awaitable[None]]) -> None:
        """Make a change in the idle session's process. With no process, restoring the session makes it."""
        self.check()
        self.machine.require_idle()
        await self.runtime.wait_until_idle()
        if loaded := self.runtime.loaded:
            try:
                await change(loaded)
            except TurngateError as error:
                if error.kind != "unavailable":
                    raise
                self.runtime.unload()
        try:
            self.check()
        except TurngateError:
            self.runtime.unload()  # The process has a change that will not be stored.
            raise

    def _updated(self, **changed: Any) -> None:
        self.log.save_config()
        self.log.event(SessionUpdated(**changed))
