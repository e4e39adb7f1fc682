"""`turngate runtime --protocol oda`, against each statement of Oda's protocol page."""

import base64
import hashlib
import json
import sys
import uuid

import pytest
import pytest_asyncio

from tests.drivers.end_to_end.media import png
from tests.drivers.end_to_end.subject import dispatch
from tests.support import shared_provider
from tests.support.provider import Gate, HttpError, Reasoning, Usage
from tests.support.stdio import Runtime
from tests.support.waiting import until
from turngate.protocol.errors import StartupError
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.runtime.transports.oda.patches import read_patches

pytestmark = pytest.mark.asyncio(loop_scope="module")
model_server, provider = shared_provider.model_server, shared_provider.provider

ROUTE = {"cwd": "/", "provider": "main", "model": "small"}


class Oda(Runtime):
    def __init__(self, home, provider):
        command = [sys.executable, "-m", "turngate", "runtime", "--protocol", "oda"]
        variables = {"TURNGATE_PROVIDERS__MAIN__BASE_URL": provider.url, "DSH_HOME": str(home / "dsh")}
        super().__init__(command, home=home, env=variables)

    async def prompt(self, session, *blocks):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return (await self.call("session/prompt", sessionId=session, contentBlocks=blocks))["messageId"]

    async def ask(self, *blocks):
        """Run one prompt in a new session, and return that session's id."""
        await self.prompt(session := str(uuid.uuid4()), *blocks)
        await self.idle(session)
        return session

    async def idle(self, session):
        await self.wait_for(lambda frame: frame.get("params") == {"sessionId": session, "status": "idle"})

    def sent(self, method, **fields):
        notified = (frame["params"] for frame in self.frames if frame.get("method") == method)
        return [params for params in notified if fields.items() <= params.items()]

    def events(self, session, kind):
        found = (params["event"] for params in self.sent("session.event", sessionId=session))
        return [event["data"] for event in found if event["type"] == kind]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def process(tmp_path_factory, model_server):
    async with Oda(tmp_path_factory.mktemp("home"), model_server) as process:
        yield process


@pytest_asyncio.fixture(loop_scope="module")
async def oda(process):
    await process.call("initialize", **ROUTE)
    yield process
    assert process.noise == []


@pytest.mark.parametrize("value", [0, -1, 1.5, 2**53, "5", True, None])
async def test_max_tokens_must_be_a_positive_safe_integer(oda, value):
    error = await oda.refusal("initialize", **ROUTE, maxTokens=value)
    assert error == {"code": -32603, "message": "initialize maxTokens must be a positive safe integer"}


@pytest.mark.parametrize("value", ["", 3, None])
async def test_reasoning_effort_must_be_a_non_empty_string(oda, value):
    error = await oda.refusal("initialize", **ROUTE, reasoningEffort=value)
    assert error == {"code": -32603, "message": "initialize reasoningEffort must be a non-empty string"}


async def test_the_effort_and_the_cap_reach_the_model_only_if_given(oda, provider):
    await oda.ask("plain")
    result = await oda.call("initialize", **ROUTE, reasoningEffort="ultra", maxTokens=7.0, protocolVersion=9)
    await oda.ask("tuned")
    asked = [(each.body.get("reasoning_effort"), each.body.get("max_tokens")) for each in provider.requests]
    assert asked == [(None, None), ("ultra", 7)]
    assert result["serverInfo"]["name"] == "turngate"


async def test_an_unknown_method_is_named_and_the_reply_has_the_requests_id(oda):
    request_id = f"req_{uuid.uuid4()}"
    for method in "session/cancel", "session/close":
        await oda.write({"id": request_id + method, "method": method})
        reply = await oda.wait_for(lambda frame, sent=request_id + method: frame.get("id") == sent)
        error = {"code": -32601, "message": f"method not found: {method}"}
        assert reply == {"jsonrpc": "2.0", "id": request_id + method, "error": error}


async def test_a_damaged_history_is_named(oda):
    folder = oda.home / "dsh/sessions/turngate/damaged"
    folder.mkdir(parents=True)
    (folder / "history.ndjson").write_text('{"messages":[{"role":"nobody"}],"replace":false}\n')
    assert "is unreadable" in (await oda.refusal("session/resume", sessionId="damaged"))["message"]


async def test_a_line_that_is_no_request_gets_no_answer(oda):
    before = len(oda.frames)
    spread = json.dumps({"id": "spread", "method": "shutdown"}, indent=1).encode()
    lines = [b"nonsense", b"\xff\xfe", b"[]", b"null", b'{"id":1}', b'{"method":"shutdown"}', spread]
    await oda.write(b"\n".join([*lines, b"[" * 100_000, b"x" * MAX_MESSAGE_BYTES, b""]))
    await oda.call("initialize", **ROUTE)
    assert len(oda.frames) == before + 1


async def test_a_request_that_is_too_long_is_refused(oda):
    error = await oda.refusal("session/prompt", sessionId="s", contentBlocks="x" * MAX_MESSAGE_BYTES)
    assert (error["code"], "byte cap" in error["message"]) == (-32603, True)
    await oda.call("initialize", **ROUTE)


async def test_prompts_get_a_receipt_at_once_and_run_in_order_before_one_idle(oda, provider):
    provider.reply(Reasoning("hm"), "o", gate := Gate(), "ne", Usage(30, 4, cached=20))
    provider.reply("two")
    receipts = [await oda.prompt("queue", text) for text in ("first", "second")]
    await gate.reached()
    assert oda.events("queue", "assistant/message") == []
    gate.open()
    await oda.idle("queue")
    assert [each["status"] for each in oda.sent("session.status", sessionId="queue")] == ["running", "idle"]
    assert [message["id"] for message in oda.events("queue", "user/message")] == receipts
    first, second = oda.events("queue", "assistant/message")
    assert first["message"]["content"] == [
        {"type": "reasoning", "text": "hm"},
        {"type": "text", "text": "one"},
    ]
    assert (first["usage"]["inputTokens"], first["usage"]["cacheReadTokens"]) == (10, 20)
    assert second["message"]["id"] not in receipts
    assert [end["reason"] for end in oda.events("queue", "turn/end")] == [{"kind": "completed"}] * 2
    assert provider.requests[-1].texts("user") == ["first", "second"]
    numbers = [each["event"]["seq"] for each in oda.sent("session.event", sessionId="queue")]
    assert numbers == list(range(len(numbers)))
    assert not any("id" in frame and "method" in frame for frame in oda.frames)


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp", "gif"])
async def test_an_image_reaches_the_model_and_events_hold_a_reference(oda, provider, kind):
    data = base64.b64encode(png(kind)).decode()
    session = await oda.ask({"type": "image", "mimeType": f"image/{kind}", "data": data})
    [block] = oda.events(session, "agent/inbox/spliced")[0]["inserted"][0]["content"]
    assert block["attachment"]["attachmentId"] == f"sha256:{hashlib.sha256(png(kind)).hexdigest()}"
    assert f"data:image/{kind};base64,{data}".encode() in provider.requests[0].raw
    assert data not in str(oda.frames)


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ([{"type": "image", "mimeType": "image/bmp", "data": "QUJD"}], "image/bmp"),
        ([{"type": "image", "mimeType": "image/png", "data": "?"}], "base64"),
        ([{"type": "text"}], "`text`"),
        ([], "empty"),
        ("hello", "list"),
    ],
)
async def test_a_bad_block_is_refused_and_spares_the_session(oda, provider, blocks, words):
    error = await oda.refusal("session/prompt", sessionId=words, contentBlocks=blocks)
    assert (error["code"], words in error["message"]) == (-32603, True)
    await oda.prompt(words, "fine")
    await oda.idle(words)
    assert provider.requests[0].texts("user") == ["fine"]


async def test_a_failed_turn_says_why_and_the_queue_goes_on(oda, provider):
    provider.reply(gate := Gate(), HttpError(400, "no such thing"))
    for text in "first", "second":
        await oda.prompt("fails", text)
    gate.open()
    await oda.idle("fails")
    failed, completed = (end["reason"] for end in oda.events("fails", "turn/end"))
    assert ("no such thing" in failed["error"]["message"], completed["kind"]) == (True, "completed")


async def test_a_subagent_with_no_reply_has_no_last_message(oda, provider):
    provider.reply(dispatch("DOOMED"), when="Delegate.")
    provider.reply(HttpError(400, "refused"), when="DOOMED")
    session = await oda.ask("Delegate.")
    [finished] = oda.sent("subagent.finished", parentSessionId=session)
    assert (finished["status"], "lastAssistantMessage" in finished) == ("error", False)
    [call], [result] = oda.events(session, "tool/call"), oda.events(session, "tool/result")
    assert (call["name"], call["callId"]) == ("dispatch_subagent", result["message"]["toolCallId"])


async def test_shutdown_aborts_and_saves_and_another_process_resumes(oda, provider):
    provider.reply("partial", dispatch("SLOW"), when="Delegate.")
    provider.reply(child_gate := Gate(), when="SLOW")
    provider.reply("half an answer", Gate(), when="Delegate.")
    async with Oda(oda.home, provider) as first:
        error = await first.refusal("initialize", **ROUTE | {"provider": "nobody"})
        assert error == {"code": -32603, "message": 'no adapter registered for provider "nobody"'}
        error = await first.refusal("session/prompt", sessionId="../s", contentBlocks=[])
        assert error["message"] == "SDK server is not initialized"
        await first.call("initialize", **ROUTE)
        await first.prompt("../s", "Delegate.")
        await first.prompt("../s", "never run")
        await child_gate.reached()
        await until(lambda: len(provider.requests) == 3)
        assert "already owned" in (await oda.refusal("session/resume", sessionId="../s"))["message"]
        await first.write(b'{"id":"a","method":"shutdown"}\n{"id":"b","method":"initialize"}\n')
        assert await first.process.wait() == 0
    replies = {frame["id"]: frame for frame in first.frames if "id" in frame}
    assert (replies["a"]["result"], replies["b"]["error"]["message"]) == ({}, "JSON-RPC input closed")
    child = first.sent("subagent.started")[0]["childSessionId"]
    for session, kind in ("../s", "disposed"), (child, "parent"):
        [end] = first.events(session, "turn/end")
        assert end["reason"] == {"kind": "aborted", "reason": {"kind": kind}}

    [file] = (oda.home / "dsh/sessions/turngate").glob("%2E%2E%2Fs/*")
    file.write_bytes(file.read_bytes() + b'{"messages":[{"ro')
    blocks = [{"type": "text", "text": "again"}]
    assert (
        "exists" in (await oda.refusal("session/prompt", sessionId="../s", contentBlocks=blocks))["message"]
    )
    assert "not found" in (await oda.refusal("session/resume", sessionId="unknown"))["message"]
    await oda.call("session/resume", sessionId="../s")
    await oda.prompt("../s", "again")
    await oda.idle("../s")
    assert (b"partial" in provider.requests[-1].raw, b"never run" in provider.requests[-1].raw) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- insert: [{id: guard, name: ./guard.mjs}]", "row 'guard' cannot be applied"),
        ("- {id: tool-fs, config: {root: /}}", "row 'tool-fs' cannot be applied"),
        ("- {id: a, name: !!js 1 + 1}", "can only be `process.env.NAME`"),
        ("- {id: a, name: !!js process.env.NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE is not set"),
        ("id: a", "Expected `array`"),
        ("- [", "line 1"),
    ],
)
async def test_a_patch_that_cannot_be_applied_is_named(tmp_path, text, words):
    (file := tmp_path / "bad.yml").write_text(text)
    with pytest.raises(StartupError, match=r"bad\.yml") as caught:
        read_patches([file])
    assert words in str(caught.value)
