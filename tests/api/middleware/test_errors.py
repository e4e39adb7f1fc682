"""An unexpected exception, on each transport."""

import json

import pytest

from tests.support.gateway import Gateway
from tests.support.refusals import refused

FAULTY = """
from turngate.sessions.log.feed import Subscription
from turngate.sessions.session import Session

async def fail(*arguments):
    raise ValueError("private words")

async def fail_on_replay(self, next=Subscription.next):
    return await (next(self) if self.cursor else fail())

Session.tools = Session.cursor = fail
Subscription.next = fail_on_replay
"""
AGUI = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "hello"}]}
CHAT = {"id": "c", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "hello"}]}]}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """It is not entered, because it is meant to log tracebacks."""
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), prelude=FAULTY)
    gateway.start()
    yield gateway
    gateway.stop()


async def test_over_rest_it_is_a_500_that_is_not_retryable(faulty):
    response = await faulty.request("GET", f"/v1/sessions/{(await faulty.create())['id']}/tools")
    assert not refused(response, 500, "internal")["retryable"]
    assert "private" not in response.text
    logged = [line for line in faulty.log.splitlines() if response.headers["x-request-id"] in line]
    assert "ValueError" in logged[0]


async def test_a_socket_method_fails_and_the_socket_goes_on(faulty):
    session_id = (await faulty.create())["id"]
    await faulty.turn(session_id, "hello")
    async with faulty.socket(session_id) as socket:
        error = await socket.refused("session/tools/get")
        assert (error.kind, error.code) == ("internal", -32603)
        assert socket.replies[-1]["error"]["data"]["retryable"] is False
        assert await socket.call("ping") == {}


@pytest.mark.parametrize("query", [{"after": 0}, {}], ids=["before the upgrade", "while writing"])
async def test_a_socket_that_cannot_go_on_closes_with_1011(faulty, query):
    async with faulty.socket((await faulty.create())["id"], **query) as socket:
        assert await socket.closed() == 1011


async def test_an_adapters_stream_ends_with_an_error_event(faulty):
    async def last_events(route, body):
        response = await faulty.request("POST", f"/v1/sessions/{(await faulty.create())['id']}/{route}", body)
        return [line[6:] for line in response.text.splitlines() if line.startswith("data: ")][-2:]

    last = json.loads((await last_events("agui", AGUI))[-1])
    assert (last["type"], last["code"]) == ("RUN_ERROR", "internal")
    error, done = await last_events("chat", CHAT)
    assert (json.loads(error)["type"], done) == ("error", "[DONE]")
