"""What surrounds a process that reaches its model through the gateway: a sandbox, or only a loopback port."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from turngate.drivers.local_server import Handler, LocalServer
from turngate.drivers.model_proxy import PREFIX, ModelProxy
from turngate.protocol.provider_apis import PROVIDER_APIS
from turngate.rpc.process import Launch
from turngate.settings import Provider


class Enclosure(ABC):
    """One for each process. Its owner calls `wrap`, then `start`, and in any case `close`."""

    url: str
    """The address of the local server, as the process sees it."""

    def __init__(self) -> None:
        self.proxy = ModelProxy()
        self.routes: dict[str, Handler] = {PREFIX: self.proxy.handle}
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

    @abstractmethod
    async def _run(self, kill: Callable[[str], None]) -> None: ...


class Loopback(Enclosure):
    """No sandbox. The process runs as the gateway's OS user, and can reach whatever that user can."""

    def __init__(self) -> None:
        super().__init__()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def wrap(self, launch: Launch) -> Launch:
        direct = ",".join(
            filter(None, ("127.0.0.1", launch.env.get("no_proxy") or launch.env.get("NO_PROXY")))
        )
        return replace(launch, env={**launch.env, "NO_PROXY": direct, "no_proxy": direct})

    async def close(self) -> None:
        await super().close()
        self._listener.close()

    async def _run(self, kill: Callable[[str], None]) -> None:
        await self._server.serve(self._listener)
