"""Each feature in the docs' table, on each runtime: it works as on the others, or is `unsupported`."""

import pytest

from tests.drivers.end_to_end import table
from tests.drivers.end_to_end.media import files_with, image_part, png
from tests.drivers.end_to_end.subject import PROVIDER_KEY, said
from tests.support.files import inline, pdf, tagged
from tests.support.provider import Finish, Gate, HttpError, Reasoning, Text, Usage
from tests.support.waiting import until

both_apis = pytest.mark.parametrize("model", ["main/small", "claude/opus"])


async def test_it_reports_the_capabilities_in_the_docs(subject):
    await subject.create()
    assert (await subject.listing())["capabilities"] == table.capabilities(subject.name)


@both_apis
async def test_a_turn_streams_and_is_kept(subject, provider, model):
    gate = Gate()
    provider.reply(Reasoning("hm"), Text("one\u2028", "two "), gate, "three", Usage(30, 4, cached=20))
    async with subject.chat(model=model) as socket:
        await socket.call("turn/start", input="count")
        if subject.can("liveTokens"):
            await socket.wait(lambda: socket.text == "one\u2028two ")
        gate.open()
        ending = await socket.next("turn/completed")
    shown = [frame["method"] for frame in socket.events if frame["method"] != "item/request_provenance"]
    assert shown == [
        *("turn/accepted", "turn/started", "item/step", "item/reasoning"),
        *["item/token"] * (3 if subject.can("liveTokens") else 1),
        *("item/turn_usage", "item/done", "turn/completed"),
    ]
    assert socket.seqs == list(range(1, len(socket.events) + 1))
    assert (ending["stopReason"], ending["error"]) == ("completed", None)
    assert ending["usage"] == {
        "promptTokens": 30,
        "completionTokens": 4,
        "totalTokens": 34,
        "cachedTokens": 20,
        "reasoningTokens": 0,
        "cacheWriteTokens": 0,
    }
    messages = await subject.gateway.messages(socket.session["id"])
    assert said(messages) == [("user", "count"), ("assistant", "one\u2028two three")]
    assert [request.tools for request in provider.requests] == [[]]


async def test_an_answer_that_reaches_the_token_cap_says_so(subject, provider):
    provider.reply("half", Finish("length"))
    async with subject.chat() as socket:
        await socket.call("turn/start", input="go")
        assert (await socket.next("item/done"))["event"]["stop_reason"] == "length"
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"


async def test_a_steer_is_read_before_the_turn_ends(subject, provider):
    assert subject.can("steer")
    gate = Gate()
    provider.reply("before ", gate)
    provider.reply("after")
    async with subject.chat() as socket:
        await socket.call("turn/start", input="go")
        await gate.reached()
        await socket.call("turn/steer", input="turn left")
        gate.open()
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert socket.text == "before after"
    assert provider.requests[-1].texts("user")[-1] == "turn left"


async def test_a_steer_that_a_failure_leaves_unread_is_kept_but_gets_no_answer_of_its_own(subject, provider):
    gate = Gate()
    provider.reply(gate, HttpError(400, "refused"))
    async with subject.chat() as socket:
        await socket.call("turn/start", input="go")
        await gate.reached()
        await socket.call("turn/steer", input="turn-left")
        gate.open()
        assert (await socket.next("turn/completed"))["stopReason"] == "error"
    await subject.say(socket.session["id"], "again")
    _, second = provider.requests
    assert (b"turn-left" in second.raw, b"again" in second.raw) == (True, True)


async def test_an_interrupt_keeps_the_partial_text_and_the_session(subject, provider):
    gate = Gate()
    provider.reply("partial", gate)
    async with subject.chat() as socket:
        session = socket.session["id"]
        await socket.call("turn/start", input="go")
        await gate.reached()
        if not subject.can("interrupt"):
            await subject.refuses("POST", f"/v1/sessions/{session}/interrupt")
            gate.open()
            assert (await socket.next("turn/completed"))["stopReason"] == "completed"
            return
        await socket.next("item/token")
        await socket.call("turn/interrupt")
        assert (await socket.next("turn/completed"))["stopReason"] == "interrupted"
    await until(lambda: provider.requests[0].abandoned)
    assert said(await subject.gateway.messages(session)) == [("user", "go"), ("assistant", "partial")]
    await subject.say(session, "again")
    assert b"partial" in provider.requests[-1].raw


async def test_the_model_changes_across_apis_and_the_conversation_stays(subject, provider):
    session = await subject.create()
    await subject.say(session, "first")
    change = ("PUT", f"/v1/sessions/{session}/model", {"model": "claude/opus"})
    if subject.can("modelChange"):
        await subject.gateway.ok(*change)
    else:
        await subject.refuses(*change)
    await subject.say(session, "second")
    request = provider.requests[-1]
    expected = ("/v1/messages", "opus") if subject.can("modelChange") else ("/v1/chat/completions", "small")
    assert (request.path, request.model) == expected
    assert {"first", "second"} <= set(request.texts("user"))


async def test_the_system_prompt_reaches_the_model_exactly_and_no_client(subject, provider):
    prompt = "Keep {{this}} secret. ${HOME}\n"
    if await subject.lacks("systemPrompt", systemPrompt=prompt):
        return
    session = await subject.create(systemPrompt=prompt)
    await subject.say(session, "hello")
    assert provider.requests[-1].system == prompt
    assert "secret" not in str(await subject.gateway.events(session))


@both_apis
async def test_an_image_reaches_the_model(subject, provider, model):
    assert subject.can("images")
    content = [{"type": "text", "text": "what is it?"}, image_part(png(1))]
    session = await subject.create(model=model)
    await subject.say(session, content)
    assert provider.requests[-1].raw.count(b"base64") == 1
    assert str(subject.gateway.data_dir).encode() not in provider.requests[-1].raw
    assert (await subject.gateway.messages(session))[0]["content"] == content


async def test_text_and_a_pdf_reach_the_model_as_text(subject, provider):
    await subject.say(await subject.create(), [inline("a.csv", b"1,2"), inline("b.pdf", pdf("total 7"))])
    assert tagged("a.csv", "1,2") in provider.requests[-1].prompt
    assert tagged("b.pdf", "[page 1]\ntotal 7") in provider.requests[-1].prompt


async def test_an_ephemeral_session_leaves_no_file(subject):
    if await subject.lacks("ephemeral", ephemeral=True):
        return
    await subject.say(await subject.create(ephemeral=True), "fleeting-words")
    assert files_with(subject.gateway.data_dir, "fleeting-words") == []


async def test_turns_share_a_process_or_wait_for_it(subject, provider):
    gate, gateway = Gate(), subject.gateway
    provider.reply(gate, "slow")
    first, second = await subject.create(), await subject.create()
    held = await gateway.turn(first, "first", wait=False)
    await gate.reached()
    other = await gateway.turn(second, "second", wait=subject.can("concurrentTurns"))
    if not subject.can("concurrentTurns"):
        assert (await gateway.get(f"/v1/sessions/{second}"))["status"] == "queued"
    gate.open()
    assert (await gateway.ended(first, held["turnId"]))["text"] == "slow"
    assert (await gateway.ended(second, other["turnId"]))["stopReason"] == "completed"
    assert len(await subject.pids()) == 1


@both_apis
async def test_a_provider_failure_ends_the_turn_in_its_words_less_the_key(subject, provider, model):
    provider.reply(HttpError(400, f"no such thing for {PROVIDER_KEY} at {provider.url}"))
    session = await subject.create(model=model)
    turn = await subject.gateway.turn(session, "go")
    assert (turn["stopReason"], turn["retryable"]) == ("error", False)
    assert "no such thing" in turn["error"]
    frames = await subject.gateway.events(session)
    assert [frame["method"] for frame in frames[-2:]] == ["item/error", "turn/completed"]
    assert PROVIDER_KEY not in str(frames) + subject.gateway.log
    assert provider.url not in str(frames)
    await subject.say(session, "again")


async def test_a_passing_provider_failure_is_retried_and_announced(subject, provider):
    provider.reply(HttpError(503, "busy now"))
    provider.reply("at last")
    async with subject.chat() as socket:
        await socket.call("turn/start", input="go")
        assert "busy now" in (await socket.next("item/retry"))["event"]["reason"]
        assert (await socket.next("turn/completed"))["stopReason"] == "completed"
    assert (socket.text, socket.all("turn/rewound")) == ("at last", [])
    log = subject.gateway.log
    assert any("tried again" in line and socket.session["id"] in line for line in log.splitlines())
    assert "busy now" not in log  # A provider's words may quote the conversation.


async def test_a_conversation_past_the_context_is_compacted_and_the_summary_counted(subject, provider):
    def respond(request):
        return "the answer" if b"the-gist" in request.raw and "go on" in request.texts("user") else "the-gist"

    async with subject.chat() as socket:
        session = socket.session["id"]
        for word in "alpha ", "beta ":
            await subject.say(session, word * 5000)
        provider.reply(HttpError(400, "This model's maximum context length is 8192 tokens."))
        provider.respond = respond
        asked = len(provider.requests)
        turn = await subject.say(session, "go on")
        await socket.wait(lambda: len(socket.all("turn/completed")) == 3)
    phases = [(each["event"]["phase"], each["event"]["reason"]) for each in socket.all("item/compaction")]
    assert phases == [("started", "context_overflow"), ("finished", "context_overflow")]
    assert (turn["text"], "the-gist" in socket.text) == ("the answer", False)
    assert turn["usage"]["totalTokens"] == 15 * (len(provider.requests) - asked - 1)
    assert len(await subject.gateway.messages(session)) == 6
