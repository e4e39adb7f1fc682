import pytest

from tests.api.adapters.pages import KINDS, Pages
from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.provider import Provider


@pytest.fixture(scope="session")
def pages():
    with Pages() as pages:
        yield pages


@pytest.fixture(scope="module")
def limits():
    return {}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory, limits):
    with Provider() as provider:
        config = provider_config(provider) | {"auth": {"api_keys": [KEY]}, "limits": limits}
        with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
            yield gateway, provider


@pytest.fixture
def gateway(scripted):
    return scripted[0]


@pytest.fixture
def provider(scripted):
    provider = scripted[1]
    provider.reset()
    yield provider
    assert provider.violations == []


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


class Chat:
    """A user's session, and that user's token."""

    def __init__(self, gateway, pages, kind, session_id, token):
        self.gateway, self.id, self.token = gateway, session_id, token
        self.path = f"/v1/sessions/{session_id}"
        self._pages, self._kind = pages, kind

    async def page(self, messages=(), **tools):
        url = self.gateway.url + self.path
        return await self._pages.open(self._kind, url, tools=tools, token=self.token, messages=messages)

    async def post(self, path, body=None):
        """As the operator."""
        return await self.gateway.ok("POST", self.path + path, body)

    async def logged(self, method):
        return [frame["params"] for frame in await self.gateway.events(self.id) if frame["method"] == method]

    async def endings(self):
        return [ending["stopReason"] for ending in await self.logged("turn/completed")]

    async def serve(self, content):
        """Answer the one pending request, as a back end or another client would."""
        [request] = await self.gateway.pending(self.id)
        await self.post(f"/tool-requests/{request['requestId']}", {"content": content})


@pytest.fixture
async def new_chat(gateway, provider, pages, kind, request):
    """Sessions are deleted afterwards, so that no turn of theirs takes a later test's replies."""
    chats = []

    async def new(*tools, gateway=gateway, token=None, **options):
        user = request.node.name
        session = await gateway.create(owner=user, tools=list(tools), **options)
        chats.append(Chat(gateway, pages, kind, session["id"], await gateway.token(user, **token or {})))
        return chats[-1]

    yield new
    for chat in chats:
        if chat.gateway is gateway:
            await gateway.ok("DELETE", chat.path)
