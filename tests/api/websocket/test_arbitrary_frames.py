"""Whatever a WebSocket is sent, each request gets one well-formed answer and the socket stays open."""

import asyncio
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from websockets.sync.client import connect

from tests.support.waiting import PATIENCE
from turngate.api.websocket.methods import METHODS

TEXT = st.text(st.characters() | st.sampled_from("\x00\u2028\ud83d"), max_size=12)
WORDS = st.sampled_from(["/call go {}", "demo/echo", "queue", "deny", "text", "image_url", "go", "read", ""])
KEYS = st.sampled_from(["type", "text", "image_url", "url", "name", "parameters", "capability", "executor"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | TEXT, inner, max_size=3),
    max_leaves=6,
)
PLAUSIBLE = (
    WORDS | TEXT | st.lists(st.dictionaries(KEYS, WORDS | JSON, min_size=1, max_size=2), max_size=2) | JSON
)


def requests_for(name):
    """The method's own fields, so that validation is not all that is reached."""
    fields = METHODS[name].params.model_fields.values()
    required = {field.alias: PLAUSIBLE for field in fields if field.is_required()}
    optional = {
        field.alias: PLAUSIBLE for field in fields if not field.is_required() and field.alias != "wait"
    }
    params = st.fixed_dictionaries(required, optional=optional)
    return params.map(lambda params: {"jsonrpc": "2.0", "id": 1, "method": name, "params": params})


REQUESTS = st.sampled_from(list(METHODS)).flatmap(requests_for)
ENVELOPES = st.fixed_dictionaries(
    {"id": JSON},
    optional={
        "jsonrpc": st.just("2.0") | JSON,
        "method": st.sampled_from(list(METHODS)) | JSON,
        "params": JSON,
    },
)
CUT = st.tuples(REQUESTS.map(json.dumps), st.integers(0, 60)).map(lambda cut: cut[0][: cut[1]])
JUNK = ENVELOPES.map(json.dumps) | JSON.map(json.dumps) | CUT | st.text(max_size=20) | st.binary(max_size=20)
PING = {"jsonrpc": "2.0", "id": "last", "method": "ping"}


@pytest.fixture(scope="module")
def url(gateway):
    session = asyncio.run(gateway.create(tools=[{"name": "go"}]))
    yield f"ws{gateway.url[4:]}/v1/sessions/{session['id']}/ws"
    seqs = [frame["params"]["seq"] for frame in asyncio.run(gateway.events(session["id"]))]
    assert seqs and seqs == list(range(1, len(seqs) + 1))


def answer(socket, message):
    socket.send(message)
    while "method" in (frame := json.loads(socket.recv(PATIENCE))):
        pass
    return frame


@settings(
    derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(
        st.booleans().flatmap(lambda sound: REQUESTS.map(json.dumps) if sound else JUNK),
        min_size=4,
        max_size=8,
    )
)
@example(
    [
        '{"jsonrpc":"2.0","id":1e999,"method":"ping"}',
        '{"jsonrpc":"2.0","method":"ping","id":%s}' % ("9" * 5000),
    ]
)
def test_every_message_is_answered(gateway, url, messages):
    with connect(url, additional_headers=gateway.headers(), proxy=None, open_timeout=PATIENCE) as socket:
        for message in messages:
            reply = answer(socket, message)
            assert reply.keys() in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"})
            if error := reply.get("error"):
                assert error["code"] in (-32700, -32600, -32601, -32602, -32001, -32003)
                assert error["data"]["kind"] != "unavailable", error
        assert answer(socket, json.dumps(PING)) == {"jsonrpc": "2.0", "id": "last", "result": {}}
