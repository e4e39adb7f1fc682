"""Whatever a provider refuses, and in whatever words, a later harmless message gets an answer."""

from itertools import chain, product, repeat

from tests.runtime.agent.test_compaction import exchanges
from tests.runtime.bench import ANTHROPIC, IMAGE, LOOK, both_apis, shared_loop, text
from tests.support.provider import Call, Finish, HttpError, StreamError
from turngate.protocol.conversation.messages import UserMessage
from turngate.runtime.agent.refusals import find_refused

pytestmark = shared_loop

NO = HttpError(400, "Anfrage abgelehnt")


def refusing(word):
    return lambda request: NO if word in request.raw else "fine"


@both_apis
async def test_a_refused_result_is_left_out_and_its_call_stays(runtime, provider, model):
    provider.respond = refusing(b"BLOCKED")
    provider.reply(Call("look"))
    session = await runtime.session(LOOK, model=model)
    turn = await runtime.start_turn(session, "go")
    await runtime.answer(turn, "BLOCKED")
    assert (await turn.completed())["stopReason"] == "error"
    assert (await runtime.ask(session)).text == "fine"
    last = provider.requests[-1]
    assert (last.texts("user")[0], "refused" in last.results[0]) == ("go", True)


async def test_a_refused_image_loses_no_text_and_returns_with_another_model(runtime, provider):
    provider.respond = refusing(b"QUJD")
    session = await runtime.session()
    await runtime.failure(session, [text("my door"), IMAGE])
    await runtime.ask(session)
    assert "my door" in provider.requests[-1].texts("user")[0]
    provider.respond = None
    await runtime.call("session/model/set", sessionId=session, model="openai/sighted")
    await runtime.ask(session, "look again")
    assert b"QUJD" in provider.requests[-1].raw


async def test_one_old_message_is_found_among_many(runtime, provider):
    provider.respond = refusing(b"user 17 ")
    history = exchanges(50, size=20)
    session = await runtime.session(history=history)
    await runtime.failure(session, "first")
    await runtime.ask(session, "second")
    pairs = zip(history, provider.requests[-1].messages[1:], strict=False)
    assert [ours["content"][:8] for ours, sent in pairs if ours != sent] == ["user 17 "]


async def test_a_refusal_that_passes_costs_no_history(runtime, provider):
    for refusals in range(1, 6):
        provider.reset()
        for _ in range(refusals):
            provider.reply(NO)
        session = await runtime.session(history=exchanges(2))
        asked = [f"question {number}" for number in range(5)]
        endings = [await (await runtime.start_turn(session, each)).completed() for each in asked]
        assert endings[-1]["stopReason"] == "completed"
        assert provider.requests[-1].texts("user") == [m["content"] for m in exchanges(2)[::2]] + asked


async def test_an_outage_that_begins_and_ends_anywhere_in_a_search_withholds_nothing():
    history = [UserMessage(f"message {number}") for number in range(4)]
    for lulls, outage in product(range(3), range(12)):
        verdicts = chain([True] * lulls, [False] * outage, repeat(True))

        async def accepts(without, verdicts=verdicts):
            return next(verdicts)

        assert not await find_refused(history, "model", accepts), (lulls, outage)


async def test_a_refusal_to_summarize_does_not_replace_the_history(runtime, provider):
    provider.reply(HttpError(413, "too large"))
    provider.reply("I cannot help with that.", Finish("content_filter"))
    history = exchanges(6)
    session = await runtime.session(history=history)
    await runtime.failure(session, "first")
    await runtime.ask(session, "second")
    assert provider.requests[-1].messages[1:13] == history


async def test_a_resend_does_not_repeat_the_question(runtime, provider):
    session = await runtime.session()
    for reply in ([NO], [HttpError(401, "no")], ["half", StreamError()], ["whole"]):
        provider.reply(*reply)
        await (await runtime.start_turn(session, "why?", options={"afterError": True})).completed()
        assert [message["content"] for message in provider.requests[-1].messages[1:]] == ["why?"]
    await runtime.ask(session, "why?")
    assert provider.requests[-1].texts("user") == ["why?", "why?"]


async def test_only_the_newest_context_of_a_format_1_history_is_sent(runtime, provider):
    history = exchanges(2, size=1)
    for message, page in zip(history[::2], ("old", "new"), strict=True):
        message["content"] = [text(f"<context>\n{page}\n</context>"), text(message["content"])]
    await runtime.ask(await runtime.session(history=history))
    assert provider.requests[-1].texts("user") == ["user 0 ", "<context>\nnew\n</context>\nuser 1 ", "hello"]


async def test_what_precedes_a_context_stays_cached_when_it_changes(runtime, provider):
    session = await runtime.session(model=ANTHROPIC, history=exchanges(1))
    for page in ("shop", "cart"):
        await runtime.finish(await runtime.start_turn(session, "here", options={"context": page}))
    first, second = (request.messages for request in provider.requests)
    assert first[-2]["content"][-1].pop("cache_control") == second[-2]["content"][-1]["cache_control"]
    assert second[:2] == first[:2]
