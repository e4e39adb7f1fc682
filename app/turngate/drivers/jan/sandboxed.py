"""A process of Jan's protocol in a sandbox. It has no provider's key, and uses the model proxy."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import Folders
from turngate.drivers.jan.home import CONFIG_PATH, config_text, project_file
from turngate.drivers.jan.runtime import JanRuntime
from turngate.drivers.jan.turn import JanTurn
from turngate.drivers.model_call import ModelCall
from turngate.drivers.sandbox.bubblewrap import HOME, WORKSPACE, Sandbox
from turngate.protocol import events
from turngate.protocol.jsonio import encode
from turngate.protocol.models.provider_config import ProviderSet
from turngate.rpc.process import Launch
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.providers.base import Endpoint
from turngate.settings import Catalog, Settings

_KEY = secrets.token_hex(24)
"""One user's processes read the same file, so they share a key. Each can reach only its own proxy."""


def proxied_providers(settings: Settings) -> ProviderSet:
    """The providers as a sandbox sees them."""
    catalog = Catalog(settings)
    exported = catalog.export()
    providers = {
        name: msgspec.structs.replace(
            config,
            base_url=Sandbox.url + Sandbox.model_path(name, catalog.providers[name]),
            api_key=_KEY,
            headers={},
        )
        for name, config in exported.providers.items()
    }
    return ProviderSet(exported.default_model, providers)


def write_home(folders: Folders, settings: Settings, builtins: bool) -> None:
    """Jan's shell may have left links in its home, which must not lead these files elsewhere."""
    folders.create()
    project = project_file(Path(WORKSPACE), builtins)
    for path, text in (project, (CONFIG_PATH, config_text(settings, proxied_providers(settings)))):
        ConfinedFolder(folders.home).restore(path, text.encode())


class SandboxedJanRuntime(JanRuntime):
    def __init__(
        self,
        name: str,
        settings: Settings,
        folders: Folders,
        prepare: Callable[[], Launch],
        readable: list[Path],
        providers: ProviderSet | None = None,
        check_model: Callable[[str], None] = lambda model: None,
    ) -> None:
        def enclose() -> Launch:
            launch = prepare()
            writable = {HOME: folders.home, WORKSPACE: folders.workspace}
            self.enclosure = Sandbox(name, settings, writable, readable)
            self.enclosure.proxy.key = _KEY
            self._home = str(folders.home), folders.home.stat()
            return replace(launch, env={**launch.env, "HOME": HOME}, cwd=Path(WORKSPACE))

        def allow_model(model: str) -> None:
            check_model(model)
            self._models.add(model)

        super().__init__(enclose, settings, settings.runtimes[name].builtins, providers, allow_model)
        catalog = Catalog(settings)
        self._endpoints, self._models = RuntimeConfig(catalog.export()), set(catalog.listed)

    def attach(self, session_id: str, turn: JanTurn) -> None:
        super().attach(session_id, turn)
        if self.enclosure:
            self.enclosure.proxy.attach(self)

    def detach(self, session_id: str) -> None:
        if self.enclosure and self.turns.keys() <= {session_id}:
            self.enclosure.proxy.detach()
        super().detach(session_id)

    def endpoint_for(self, provider: str, model: str) -> Endpoint | None:
        named = f"{provider}/{model}"
        known = provider in self._endpoints.provider_set.providers and model
        return (
            self._endpoints.endpoint(named)
            if known and (named in self._models or not self._metered)
            else None
        )

    def on_model_request(self, call: ModelCall) -> None:
        self._report(events.ProxiedRequest())

    def on_model_answer(self, call: ModelCall) -> None:
        self._report(call.usage())

    @property
    def _metered(self) -> bool:
        """Only the built-in runtime runs many turns at once. It has no shell, so its own counts are whole."""
        return not self.capabilities.concurrent_turns

    def _report(self, event: events.Event) -> None:
        for turn in list(self.turns.values()) if self._metered else ():
            turn.sink.event(events.tag_of(type(event)), encode(event))
