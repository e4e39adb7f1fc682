"""Keeps the providers' keys from a process: it gets a model proxy instead, with or without a `Sandbox`."""

import asyncio
import contextlib
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from turngate.drivers.base import Driver
from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.proxy.local_server import LocalServer, RouteHandler
from turngate.drivers.proxy.model_proxy import PREFIX, ModelProxy
from turngate.protocol.errors import StartupError
from turngate.protocol.ids import new_id
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.rpc.process import Launch
from turngate.settings import Provider


def remove_temporary_folders(driver: Driver) -> None:
    """Call this before any of the runtime's processes starts, for what a killed gateway has left."""
    try:
        ConfinedFolder(_temporary_root(driver)).remove()
    except OSError as error:
        raise StartupError(f"cannot empty {_temporary_root(driver)}: {error.strerror}") from None


def _temporary_root(driver: Driver) -> Path:
    return driver.folders(None).root / "process-tmp"


class Isolation(ABC):
    """One process's proxy and temporary folder. Its owner calls `wrap`, then `start`, and always `close`."""

    url: str
    """The address of the local server, as the process sees it."""

    def __init__(self, driver: Driver) -> None:
        driver.folders(None).create()
        self.temporary = ConfinedFolder(_temporary_root(driver) / new_id("tmp"))
        self.temporary.root.mkdir(0o700, parents=True)
        self.on_size: Callable[[int], None] = lambda size: None
        """A sandbox calls this with the size of the process's home and workspace."""
        self.proxy = ModelProxy()
        self.routes: dict[str, RouteHandler] = {PREFIX: self.proxy.handle}
        self._server = LocalServer(self.routes)
        self._task: asyncio.Task[None] | None = None

    @staticmethod
    def model_path(name: str, provider: Provider | None) -> str:
        """With `url`, this stands for a provider's `base_url`. It ends in the API's version if that does."""
        bare = provider and PROVIDER_APIS[provider.api].versioned_url(provider.base_url) != provider.base_url
        return f"/{PREFIX}/{name}{'' if bare else '/v1'}"

    @abstractmethod
    def wrap(self, launch: Launch) -> Launch: ...

    def start(self, kill: Callable[[str], None]) -> None:
        """The process has been launched. `kill` ends it, and takes the reason."""
        self._task = asyncio.create_task(self._run(kill))

    async def close(self) -> None:
        self._server.close()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self.proxy.close()
        with contextlib.suppress(OSError):  # Then the next start of the gateway removes it.
            await asyncio.to_thread(self.temporary.remove)

    @abstractmethod
    async def _run(self, kill: Callable[[str], None]) -> None: ...


class NoSandbox(Isolation):
    """The process runs as the gateway's OS user, and can reach whatever that user can."""

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def wrap(self, launch: Launch) -> Launch:
        inherited = launch.env.get("no_proxy") or launch.env.get("NO_PROXY")
        direct = f"127.0.0.1,{inherited}" if inherited else "127.0.0.1"
        own = {"NO_PROXY": direct, "no_proxy": direct, "TMPDIR": str(self.temporary.root)}
        return replace(launch, env={**launch.env, **own})

    async def close(self) -> None:
        await super().close()
        self._listener.close()

    async def _run(self, kill: Callable[[str], None]) -> None:
        await self._server.serve(self._listener)
