"""A module's tests share a model server and a gateway, whose limits are the module's `LIMITS`."""

import pytest

from tests.support import shared_provider
from tests.support.chat import TOOLS, Chat, configuration
from tests.support.gateway import Gateway

model_server, provider = shared_provider.model_server, shared_provider.provider


@pytest.fixture(scope="module")
def gateway(request, tmp_path_factory, model_server):
    config = configuration(model_server, **getattr(request.module, "LIMITS", {}))
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.fixture
async def new_chat(provider):
    """Makes sessions, and ends them with the test so that none takes the next test's scripted replies."""
    chats = []

    async def new(gateway, **body):
        session = await gateway.create(**{"tools": TOOLS, **body})
        chats.append(Chat(gateway, provider, session["id"]))
        return chats[-1]

    yield new
    for chat in chats:
        await chat.sockets.aclose()
        if chat.gateway.process.poll() is None:
            await chat.gateway.request("DELETE", chat.path)


@pytest.fixture
async def chat(gateway, new_chat):
    return await new_chat(gateway)


@pytest.fixture
def own_chat(start_gateway, provider, new_chat):
    """A session on a gateway of its own, with these limits."""

    async def start(*, config=None, **limits):
        return await new_chat(start_gateway(configuration(provider, **limits) | (config or {})))

    return start


@pytest.fixture(params=["rest", "websocket"])
async def door(request, chat):
    """Something with `call` and `refused`."""
    return chat if request.param == "rest" else await chat.tab()
