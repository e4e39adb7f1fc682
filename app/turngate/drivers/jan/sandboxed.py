"""A process of Jan's protocol in a sandbox. It has no provider's key, and uses the model proxy."""

import secrets
from dataclasses import replace
from pathlib import Path

import msgspec

from turngate.drivers.environment import Folders
from turngate.drivers.jan.driver import JanProtocolDriver
from turngate.drivers.jan.runtime import JanRuntime
from turngate.drivers.jan.turn import JanTurn
from turngate.drivers.proxy.proxied_call import ProxiedCall
from turngate.drivers.sandbox.bubblewrap import HOME, WORKSPACE, Sandbox
from turngate.protocol import events
from turngate.protocol.jsonio import encode
from turngate.protocol.models.provider_config import ProviderSet
from turngate.rpc.process import Launch
from turngate.runtime.config import RuntimeConfig
from turngate.runtime.providers.base import Endpoint
from turngate.settings import Catalog

_KEY = secrets.token_hex(24)
"""One user's processes read the same file, so they share a key. Each can reach only its own proxy."""


class SandboxedJanRuntime(JanRuntime):
    """It is also its proxy's `ModelUser`, for all of its turns."""

    def __init__(self, driver: JanProtocolDriver, folders: Folders) -> None:
        super().__init__(driver, folders)
        self._endpoints = RuntimeConfig(self._providers)
        self._providers, self._workspace = _through_proxy(driver.catalog), Path(WORKSPACE)
        self._allowed_models = set(driver.catalog.listed)

    def prepare(self) -> Launch:
        launch, home = super().prepare(), self._folders.home
        writable = {HOME: home, WORKSPACE: self._folders.workspace}
        self.isolation = Sandbox(self._driver, writable, self._driver.program_folders())
        self.isolation.proxy.key = _KEY
        self._home = str(home), home.stat()
        return replace(launch, env={**launch.env, "HOME": HOME})

    def accept_model(self, model: str) -> None:
        super().accept_model(model)
        self._allowed_models.add(model)

    def attach(self, session_id: str, turn: JanTurn) -> None:
        super().attach(session_id, turn)
        if self.isolation:
            self.isolation.proxy.attach(self)

    def detach(self, session_id: str) -> None:
        if self.isolation and self.turns.keys() <= {session_id}:
            self.isolation.proxy.detach()
        super().detach(session_id)

    def endpoint_for(self, provider: str, model: str) -> Endpoint | None:
        named = f"{provider}/{model}"
        known = model and provider in self._providers.providers
        allowed = named in self._allowed_models or not self._metered
        return self._endpoints.endpoint(named) if known and allowed else None

    def on_model_request(self, call: ProxiedCall) -> None:
        self._report(events.ProxiedRequest())

    def on_model_answer(self, call: ProxiedCall) -> None:
        self._report(call.usage())

    @property
    def _metered(self) -> bool:
        """Only the built-in runtime runs many turns at once. It has no shell, so its own counts are whole."""
        return not self.capabilities.concurrent_turns

    def _report(self, event: events.Event) -> None:
        for turn in list(self.turns.values()) if self._metered else ():
            turn.sink.event(events.tag_of(type(event)), encode(event))


def _through_proxy(catalog: Catalog) -> ProviderSet:
    """The providers as a sandbox sees them."""
    providers = {}
    for name, config in catalog.export().providers.items():
        url = Sandbox.url + Sandbox.model_path(name, catalog.providers[name])
        providers[name] = msgspec.structs.replace(config, base_url=url, api_key=_KEY, headers={})
    return ProviderSet(catalog.default_model, providers)
