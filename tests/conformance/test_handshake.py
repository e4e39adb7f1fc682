"""The handshake, framing, and the caps on input."""

import json

import pytest

from tests.conformance.harness import CAPS, MIB, NOT_JAN, error, image, shared_loop, text
from tests.support.stdio import HELLO

pytestmark = shared_loop

NOT_INITIALIZED = error("Server not initialized", -32002)
BAD_HELLO = error("Unsupported protocol version or malformed clientInfo")
METHOD_NOT_FOUND = error("Method not found", -32601)


def refused(request_id, reason):
    return {"jsonrpc": "2.0", "id": request_id, "error": reason}


async def test_01_nothing_is_served_until_the_handshake_is_complete(fresh):
    assert await fresh.refusal("session/list") == NOT_INITIALIZED
    assert await fresh.refusal("no/such/method") == NOT_INITIALIZED
    assert await fresh.exchange({"method": "session/list"}) == [refused(None, NOT_INITIALIZED)]
    assert await fresh.exchange(b"{\n") == [refused(None, error("Parse error", -32700))]

    await fresh.call("initialize", **HELLO)
    assert await fresh.refusal("session/list") == NOT_INITIALIZED
    assert await fresh.exchange({"id": "x", "method": "initialized"}) == [refused("x", NOT_INITIALIZED)]
    assert await fresh.exchange({"method": "initialized"}) == []
    assert await fresh.call("session/list") == {"sessions": []}
    assert await fresh.close() == 0


async def test_02_initialize_reports_the_version_and_the_caps(runtime):
    assert runtime.hello["protocolVersion"] == 1
    assert runtime.hello["input_content_parts"] == CAPS


async def test_03_a_later_initialize_cancels_the_handshake_and_keeps_sessions(runtime):
    session = await runtime.session()
    try:
        assert await runtime.refusal("initialize", **{**HELLO, "protocolVersion": 999}) == BAD_HELLO
        await runtime.write({"method": "initialized"})
        assert await runtime.refusal("session/list") == NOT_INITIALIZED
        await runtime.handshake()
        await runtime.call("initialize", **HELLO)
        assert await runtime.refusal("session/list") == NOT_INITIALIZED
    finally:
        await runtime.handshake()
    assert list(await runtime.sessions()) == [session]


@pytest.mark.parametrize(
    "change",
    [
        {"protocolVersion": "1"},
        {"protocolVersion": True},
        {"clientInfo": None},
        {"clientInfo": {"name": "x"}},
        {"clientInfo": {"name": "", "version": "1"}},
        {"clientInfo": {"name": "x", "version": "1", "title": "y"}},
        {"locale": "en"},
    ],
    ids=json.dumps,
)
async def test_a_malformed_initialize_is_refused(runtime, change):
    reply = await runtime.request("initialize", {**HELLO, **change})
    await runtime.handshake()
    assert reply.get("error") == BAD_HELLO


@pytest.mark.parametrize("capabilities", [None, 7, ["x"], {"anything": {}}], ids=json.dumps)
async def test_the_clients_capabilities_may_be_any_json(runtime, capabilities):
    assert await runtime.handshake(capabilities=capabilities) == runtime.hello


async def test_45_the_handshake_offers_sessions_and_turns(runtime):
    assert runtime.hello["capabilities"]["session"] is True
    assert runtime.hello["capabilities"]["turn"] is True
    assert runtime.hello["serverInfo"]["version"]


async def test_45_the_server_is_named_jan(runtime):
    runtime.jan_only(NOT_JAN)
    assert runtime.hello["serverInfo"]["name"] == "jan"


@pytest.mark.parametrize("line", [b"not json\n", b"\n", b'{"jsonrpc":"2.0","id":1\n'])
async def test_04_a_line_that_is_not_json_is_refused_and_the_next_is_served(runtime, line):
    assert await runtime.exchange(line) == [refused(None, error("Parse error", -32700))]


@pytest.mark.parametrize(
    "line",
    [
        b'{"jsonrpc":"1.0","id":"x","method":"session/list"}\n',
        b'{"id":"x","method":"session/list"}\n',
        b'{"jsonrpc":"2.0","id":"x"}\n',
        b'[{"jsonrpc":"2.0","id":"x","method":"session/list"}]\n',
    ],
    ids=["version", "no version", "no method", "batch"],
)
async def test_json_that_is_not_a_request_is_refused(runtime, line):
    assert [frame["error"] for frame in await runtime.exchange(line)] == [error("Invalid Request", -32600)]


async def test_05_an_unknown_method_is_refused_only_if_it_has_an_id(runtime):
    assert await runtime.refusal("ping") == METHOD_NOT_FOUND
    assert await runtime.exchange({"method": "ping"}) == []


async def test_06_ids_are_echoed_as_given_and_in_order(runtime):
    ids = ["a", None, 0, -7, "7", 2**53 + 1]
    replies = await runtime.exchange(*({"id": each, "method": "session/list"} for each in ids))
    assert replies == [{"jsonrpc": "2.0", "id": each, "result": {"sessions": []}} for each in ids]


async def test_a_frame_without_an_id_is_executed_silently(runtime):
    archive = {"method": "session/archive", "params": {"sessionId": await runtime.session()}}
    assert await runtime.exchange(archive, archive) == []
    assert await runtime.sessions() == {}


async def test_many_requests_written_at_once_are_answered_in_order(runtime):
    ids = [f"n{number}" for number in range(500)]
    lines = "".join(
        json.dumps({"jsonrpc": "2.0", "id": each, "method": "session/list"}) + "\n" for each in ids
    )
    assert [frame["id"] for frame in await runtime.exchange(lines.encode())] == ids


async def test_the_line_cap_counts_the_line_feed_and_the_channel_survives(runtime):
    request = b'{"jsonrpc":"2.0","id":"big","method":"ping"}'
    at_cap = request.ljust(CAPS["max_line_bytes"] - 1) + b"\n"
    assert await runtime.exchange(at_cap, b" " + at_cap) == [
        refused("big", METHOD_NOT_FOUND),
        refused(None, error("Input line exceeds max_line_bytes", -32600)),
    ]


async def test_09_an_image_of_another_type_is_refused(runtime):
    content = [image(mime="image/bmp")]
    refusal = await runtime.refusal("turn/start", sessionId=await runtime.session(), input=content)
    assert refusal["code"] == -32602
    assert refusal["message"].startswith("unsupported image type 'image/bmp' (")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "'user' text is empty"),
        ([], "'user' content is empty"),
        ([text("")], "'user' content carries neither text nor an image"),
        (7, "input must be text or content parts"),
        ([{"type": "audio"}], "unsupported content part 'audio' (text, image_url)"),
        ([{"type": "image_url", "image_url": {"url": "a.png"}}], "image url must be a data: URL"),
        ([image()] * 9, "message carries more than 8 images"),
    ],
)
async def test_bad_input_is_refused_and_leaves_nothing_behind(runtime, content, message):
    session = await runtime.session()
    assert await runtime.refusal("turn/start", sessionId=session, input=content) == error(message)
    assert (await runtime.ask(session, "good")).texts("user") == ["good"]


async def test_the_image_caps_are_exact(runtime):
    session, largest = await runtime.session(), image(bytes(5 * MIB))
    assert await runtime.refusal("turn/start", sessionId=session, input=[image(bytes(5 * MIB + 1))]) == error(
        "image is 5242881 bytes decoded, over the 5242880 byte cap"
    )
    assert await runtime.refusal(
        "turn/start", sessionId=session, input=[largest, largest, image(b"x")]
    ) == error("images total 10485761 bytes decoded, over the 10485760 byte cap")
    request = await runtime.ask(session, [largest, largest])
    assert [part == largest for part in request.messages[-1]["content"]] == [True, True]


async def test_eight_images_of_the_listed_types_reach_the_model_in_order(runtime):
    content = [text("compare"), *(image(mime=mime) for mime in CAPS["mime_types"] * 2)]
    request = await runtime.ask(await runtime.session(), content)
    assert request.messages[-1] == {"role": "user", "content": content}
