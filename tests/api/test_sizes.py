"""Input at and past each fixed limit."""

import asyncio
import contextlib
import json
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from tests.support.gateway import KEY, Gateway
from tests.support.refusals import refused
from tests.support.waiting import PATIENCE, until
from turngate.access.admission import MAX_HELD_BYTES
from turngate.protocol.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES, MAX_MESSAGE_BYTES, MAX_TOOLS_BYTES

CHUNKED = "Transfer-Encoding: chunked"
MEBIBYTE = 2**20


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def head(token, *headers, start="POST /v1/sessions"):
    lines = [f"{start} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


@asynccontextmanager
async def sent(gateway, data):
    """A connection on which this much has been sent."""
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    try:
        writer.write(data)
        yield reader, writer
    finally:
        writer.close()


async def status(reader):
    """None if the gateway hangs up instead."""
    with contextlib.suppress(ConnectionError):
        if line := await asyncio.wait_for(reader.readline(), PATIENCE):
            return int(line.split()[1])
    return None


async def dripping(reader, writer, drop):
    """The status, while the request goes on arriving."""
    answer = asyncio.create_task(status(reader))
    while not (await asyncio.wait([answer], timeout=0.1))[0]:
        writer.write(drop)
    return answer.result()


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    config = {"auth": {"api_keys": [KEY]}, "limits": {"stall_timeout": 1}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest.mark.parametrize("more", [(), ("Expect: 100-continue",)])
async def test_a_body_declared_too_large_is_refused_before_any_of_it_is_sent(gateway, token, more):
    async with sent(gateway, head(token, f"Content-Length: {MAX_MESSAGE_BYTES + 1}", *more)) as (reader, _):
        assert await status(reader) == 413


async def test_a_chunked_body_is_refused_at_the_limit_before_its_end(gateway, token):
    async with sent(gateway, head(token, CHUNKED) + chunk(b" " * MEBIBYTE) * 16 + chunk(b" ")) as (reader, _):
        assert await status(reader) == 413


async def test_a_stranger_is_refused_before_the_body(gateway):
    async with sent(gateway, head("wrong", CHUNKED)) as (reader, _):
        assert await status(reader) == 401


async def test_a_client_that_sends_everything_first_still_hears_why(gateway, token):
    body = b"{}".ljust(MAX_MESSAGE_BYTES)
    response = await gateway.request("POST", "/v1/sessions", content=body + b" ", token=token)
    refused(response, 413, "too_large", str(MAX_MESSAGE_BYTES))
    await gateway.ok("POST", "/v1/sessions", content=body, token=token)


async def test_a_body_that_stops_or_drips_is_given_up(impatient):
    async with sent(impatient, head(KEY, CHUNKED) + chunk(b" " * MEBIBYTE)) as (reader, _):
        assert await status(reader) == 422
    async with sent(impatient, head(KEY, CHUNKED)) as connection:
        assert await dripping(*connection, chunk(b" ")) == 422


async def test_headers_are_refused_before_their_end(gateway):
    async with sent(gateway, b"GET /healthz HTTP/1.1\r\nX-Long: " + b"x" * 70_000) as (reader, _):
        assert await status(reader) == 431


async def test_one_user_can_leave_only_so_many_bytes_unread(gateway, user, token):
    session_id = (await gateway.create(owner=user))["id"]
    for number in range(15):
        tool = {"name": f"tool{number}", "description": "x" * (MEBIBYTE - 1000)}
        await gateway.ok("PUT", f"/v1/sessions/{session_id}/tools", {"tools": [tool]})
    path = f"/v1/sessions/{session_id}/events"

    async def accepted():
        return (await gateway.request("GET", path, token=token)).is_success

    async with AsyncExitStack() as stack:
        seen = []
        for _ in range(MAX_HELD_BYTES // MAX_MESSAGE_BYTES + 1):
            reader, _ = await stack.enter_async_context(sent(gateway, head(token, start=f"GET {path}")))
            seen.append(await status(reader))
        assert seen == [200] * 8 + [429]
        assert len((await gateway.get(path))["events"]) == 15
    await until(accepted)


async def test_one_user_can_keep_only_so_many_bytes_unanswered(gateway, user, token):
    unfinished = head(token, CHUNKED) + chunk(b" " * (MAX_MESSAGE_BYTES - MEBIBYTE))

    async def attempt(credential):
        return await gateway.request(
            "POST", "/v1/sessions", content=b"{}".ljust(8 * MEBIBYTE), token=credential
        )

    async def accepted():
        return (await attempt(token)).is_success

    async with AsyncExitStack() as stack:
        count = MAX_HELD_BYTES // MAX_MESSAGE_BYTES + 1
        readers = [(await stack.enter_async_context(sent(gateway, unfinished)))[0] for _ in range(count)]
        answers = [asyncio.create_task(status(reader)) for reader in readers]
        assert await next(asyncio.as_completed(answers)) == 429
        assert (await attempt(await gateway.token(f"not-{user}"))).is_success
    await asyncio.wait(answers)
    await until(accepted)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[" * 100_000, "deeper"),
        (json.dumps(nested(MAX_JSON_DEPTH)), "deeper"),
        ("[" + "[]," * MAX_JSON_VALUES + "0]", "values"),
    ],
    ids=["unclosed", "one level too deep", "too many values"],
)
async def test_json_of_a_costly_shape_is_refused_on_both_transports(gateway, token, value, cause):
    text = f'{{"metadata": {value}}}'
    refused(await gateway.request("POST", "/v1/sessions", content=text, token=token), 413, "too_large", cause)
    async with gateway.socket((await gateway.create(token=token))["id"], token=token) as socket:
        assert (await socket.send_raw(text))["error"]["data"]["kind"] == "too_large"
        assert await socket.call("ping") == {}


async def test_the_deepest_json_that_is_accepted_works_all_the_way_through(gateway, token):
    pids = await gateway.runtime_pids()
    tool = {"name": "go", "parameters": nested(MAX_JSON_DEPTH - 3)}
    metadata = details = nested(MAX_JSON_DEPTH - 1)
    session_id = (await gateway.create(token=token, tools=[tool], metadata=metadata))["id"]
    turn = await gateway.turn(session_id, "/call go {}", token=token, wait=False)
    path = f"/v1/sessions/{session_id}/tool-requests/{(await gateway.pending(session_id))[0]['requestId']}"
    await gateway.ok("POST", path, {"content": "ok", "details": details}, token=token)
    assert (await gateway.ended(session_id, turn["turnId"]))["text"] == "ok"
    fork = await gateway.ok("POST", f"/v1/sessions/{session_id}/fork", token=token)
    assert (fork["metadata"], (await gateway.messages(fork["id"]))[2]["details"]) == (metadata, details)
    assert (await gateway.turn(fork["id"], "again", token=token))["text"] == "again"
    assert await gateway.runtime_pids() == pids


@pytest.mark.parametrize(
    ("body", "status", "kind", "cause"),
    [
        ({"metadata": {"a": "x" * 16 * 1024}}, 413, "too_large", "metadata"),
        ({"title": "x" * 1025}, 422, "invalid_request", "title"),
        ({"tools": [{"name": f"t{n}"} for n in range(129)]}, 422, "invalid_tools", "128"),
        ({"tools": [{"name": "x" * 1025}]}, 422, "invalid_tools", "name"),
        ({"tools": [{"name": "x", "description": "x" * MAX_TOOLS_BYTES}]}, 413, "too_large", "tools"),
        ({f"field{n}": 0 for n in range(100_000)}, 422, "invalid_request", "field0: unknown field"),
    ],
    ids=["metadata", "title", "tools", "tool name", "tool bytes", "fields"],
)
async def test_a_part_past_its_limit_is_named_and_nothing_is_stored(
    gateway, token, body, status, kind, cause
):
    problem = refused(await gateway.request("POST", "/v1/sessions", body, token=token), status, kind, cause)
    assert len(problem["detail"]) < 300
    assert (await gateway.get("/v1/sessions", token=token))["sessions"] == []


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain", "application/json"])
async def test_a_body_is_json_whatever_it_is_called(gateway, kind):
    options = {"headers": {"Content-Type": kind}}
    body = b'\xef\xbb\xbf{"title": "cut \\ud83d"}\r\n'
    assert (await gateway.ok("POST", "/v1/sessions", content=body, **options))["title"] == "cut \ufffd"
    for text, status in (("title=x", 400), ('{"title": NaN}', 400), ("[]", 422)):
        refused(
            await gateway.request("POST", "/v1/sessions", content=text, **options), status, "invalid_request"
        )
