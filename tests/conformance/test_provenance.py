"""`request_provenance`, and what a provider sees of a session."""

import hashlib
import json

from tests.conformance.harness import ANTHROPIC_MODEL, OTHER_MODEL, READ, image, shared_loop, text
from tests.support.provider import MODEL, Call

pytestmark = shared_loop


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


async def provenance(runtime, session, content="héllo"):
    [record] = (await runtime.run_turn(session, content)).events("request_provenance")
    return record


async def test_30_a_record_names_the_session_provider_model_and_api(runtime):
    session, fields = await runtime.session(), ("session_id", "provider", "model", "api_type", "run_id")
    for model, expected in (
        (None, {"provider": "first", "model": MODEL}),
        (f"first/{OTHER_MODEL}", {"provider": "first", "model": OTHER_MODEL}),
        (ANTHROPIC_MODEL, {"provider": "second", "model": ANTHROPIC_MODEL, "api_type": "anthropic"}),
    ):
        if model:
            await runtime.call("session/model/set", sessionId=session, model=model)
        record = await provenance(runtime, session)
        assert {key: record[key] for key in fields if key in record} == {"session_id": session, **expected}


async def test_the_hashes_are_those_of_the_request_without_its_stream_options(runtime):
    record = await provenance(runtime, await runtime.session(READ))
    [request] = runtime.provider.requests
    body = canonical(
        {key: value for key, value in request.body.items() if key not in ("stream", "stream_options")}
    )
    assert (record["request_sha256"], record["body_bytes"]) == (sha256(body), len(body))
    assert record["tools_sha256"] == sha256(canonical(request.body["tools"]))


async def test_56_the_order_of_keys_does_not_change_the_hashes(runtime):
    session, records = await runtime.session(systemPrompt="Be brief."), []
    for schema in (
        {"type": "object", "properties": {"a": {}, "b": {}}},
        {"properties": {"b": {}, "a": {}}, "type": "object"},
    ):
        await runtime.call("session/tools/set", sessionId=session, tools=[{**READ, "parameters": schema}])
        await runtime.call("session/reset", sessionId=session)
        records.append(await provenance(runtime, session))
    assert records[0] == records[1]
    assert {"request_sha256", "body_bytes", "tools_sha256"} <= records[0].keys()


async def test_56_a_request_without_tools_or_images_has_no_hash_of_them(runtime):
    assert not {"tools_sha256", "images"} & (await provenance(runtime, await runtime.session())).keys()


async def test_57_images_of_the_whole_history_are_hashed_on_their_decoded_bytes(runtime):
    session = await runtime.session(READ)
    shown = {"sha256": sha256(b"ABC"), "mime_type": "image/png", "bytes": 3}
    assert (await provenance(runtime, session, [text("see"), image(b"ABC")]))["images"] == [shown]

    turn = await runtime.calling_turn(session, Call("look", id="c1"))
    await runtime.answer(turn, [image(b"frame", "image/jpeg")])
    await runtime.finish(turn)
    returned = {"sha256": sha256(b"frame"), "mime_type": "image/jpeg", "bytes": 5, "tool_call_id": "c1"}
    assert [record["images"] for record in turn.events("request_provenance")] == [[shown], [shown, returned]]


async def test_37_a_provider_sees_only_its_own_key_and_the_sessions_tools_and_id(runtime):
    first, second = (
        await runtime.session({"name": "a"}),
        await runtime.session({"name": "b"}, model=ANTHROPIC_MODEL),
    )
    request = await runtime.ask(first)
    assert (request.headers["authorization"], request.tools) == ("Bearer key-1", ["host__a"])
    assert (request.headers["x-client-request-id"], request.body["stream"]) == (f"jan-{first}", True)
    request = await runtime.ask(second)
    assert (request.headers["x-api-key"], request.tools) == ("key-2", ["host__b"])
    assert "key-1" not in str(request.headers)
    assert "key-" not in str(runtime.frames)
