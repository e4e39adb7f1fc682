"""What an authorized caller changes about a session between turns: its model, tools, title and history."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import SessionUpdated
from turngate.protocol.tools import Tool, check_tools
from turngate.sessions.commands.queries import SessionQueries
from turngate.sessions.commands.turns import encode_for_frame
from turngate.sessions.machine import choices, records
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.model_choices import check_models
from turngate.sessions.runtime.loaded_session import LoadedSession
from turngate.sessions.views import tools_view

_OPERATOR_SETTINGS = {"agent", "system_prompt", "attributes"}


class ConfigCommands(SessionQueries):
    async def set_model(self, caller: Caller, model: str) -> views.Model:
        catalog, can = self.resources.catalog, await self.capabilities()
        choices.require(can.model_change, "changing the model")
        async with self._changing(caller):
            chosen = choices.choose_model(catalog, self.config, caller, model)
            check_models(catalog, self.resources.presets.resolve_without_prompt(chosen), can)
            await self._configure(chosen)
        return views.Model(self.config.model)

    async def set_tools(
        self, caller: Caller, declarations: list[Any], replacing: Collection[str] | None = None
    ) -> views.Tools:
        """Replace all the tools, or only those that are declared here or named in `replacing`."""
        presets = self.resources.presets
        asked = check_tools(declarations)
        encode_for_frame(asked, "tools")
        choices.require(not asked or (await self.capabilities()).tools, "host tools")
        # A caller may send back the tools that it found, so a schema that is stored already is not refused.
        known = {tool.name: tool for tool in presets.resolve_without_prompt(self.config).offered}
        new = [tool for tool in asked if tool != known.get(tool.name)]
        await self.resources.checker.check_schemas(self.owner_or_id, new)
        async with self._changing(caller):
            current = presets.resolve_without_prompt(self.config)
            # A page's tool that is sent back as it was found stays the page's.
            own = {tool.name: tool for tool in current.tools}
            pages = current.pages.tools
            asked = [
                own.get(t.name, t) if t in pages else t for t in asked if t not in pages or t.name in own
            ]
            if replacing is not None:
                asked = choices.joined([tool for tool in current.tools if tool.name not in replacing], asked)
            await self._configure(choices.choose_tools(presets, current, caller, asked))
            return tools_view(self.config)

    async def set_adapter_tools(self, caller: Caller, declarations: list[Any]) -> None:
        """Replace the tools that came through the adapters. Tools declared another way stay."""
        asked = check_tools(declarations)
        earlier = await self.archive.record(records.ADAPTER_TOOLS, list[Tool]) or []
        current = self.resources.presets.for_view(self.config, self.state).tools
        before = {tool.name: tool for tool in current if tool in earlier}
        others = {tool.name for tool in current} - before.keys()
        own = [tool for tool in asked if tool.name not in others]
        if {tool.name: tool for tool in own} != before:
            await self.set_tools(caller, [tool.for_caller() for tool in own], before.keys())
            self.log.put(records.ADAPTER_TOOLS, own)

    async def reset(self) -> views.Tools:
        async with self.lock:
            await self._tell_runtime(lambda loaded: loaded.driver.reset())
            loaded, forgotten = self.runtime.loaded, self.state.resume
            self.state.resume = loaded.driver.resume if loaded else None
            self.machine.reset()
            await self.flush()
            if forgotten and forgotten != self.state.resume:
                await self.resources.erase(self.config.runtime, forgotten)
            return await self.tools()

    async def update(self, caller: Caller, changes: JsonObject) -> None:
        """Set `title`, `metadata`, `allowed_tools`, `model_settings`, or the operator's settings.

        A turn under way goes on with what it began with.
        """
        presets = self.resources.presets
        can = await self.capabilities() if changes.keys() & {*_OPERATOR_SETTINGS, "model_settings"} else None
        async with self._changing(caller):
            config = replace(self.config)
            if "title" in changes:
                config.title, config.choices = changes["title"], replace(config.choices, title=True)
            if "metadata" in changes:
                chosen = choices.choose_metadata(config, caller, changes["metadata"] or {})
                config.metadata, config.locked_metadata = chosen
            resolved = config
            if "model_settings" in changes:
                own = choices.choose_model_settings(
                    presets.settings,
                    caller,
                    changes["model_settings"],
                    replacing=config.choices.model_settings,
                )
                config.choices = replace(config.choices, model_settings=own)
            if changes.keys() & _OPERATOR_SETTINGS:
                config = choices.choose_operator_settings(presets.settings, config, caller, changes)
            if can:
                resolved = presets.resolve(config)
                choices.check_supported(resolved, can)
                check_models(presets.catalog, resolved, can)
            if "allowed_tools" in changes:
                self.machine.calls.keep_grants(changes["allowed_tools"] or [])
            self.machine.configure(config if self.active_turn else resolved)
            # Users can read the log, so the prompt stays out of it. `keep_grants` has logged its own change.
            if shown := changes.keys() - {"system_prompt", "allowed_tools"}:
                self.log.event(SessionUpdated(**{name: getattr(resolved, name) for name in shown}))

    async def _configure(self, chosen: Config) -> None:
        """Change the idle session's model or tools, unless its runtime refuses."""
        config = self.machine.with_pages(self.resources.presets.resolve_without_prompt(chosen))
        await self._tell_runtime(lambda loaded: loaded.update(config))
        self.machine.configure(config)

    @asynccontextmanager
    async def _changing(self, caller: Caller) -> AsyncIterator[None]:
        """Surrounds a change of settings: lock, check the limits, and afterwards wait for the commit."""
        async with self.lock:
            self.check_memory()
            await self.resources.quotas.check_bytes(caller)
            self.check()
            yield
            await self.flush()

    async def _tell_runtime(self, change: Callable[[LoadedSession], Awaitable[None]]) -> None:
        """Make a change in the idle session's process. If it has none, its next process gets the change."""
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
