"""Conversations that outgrow their model."""

import pytest

from tests.runtime.bench import IMAGE, LOOK, both_apis, shared_loop, text
from tests.support.provider import Call, Gate, HttpError

pytestmark = shared_loop

TOO_LONG = HttpError(400, "This model's maximum context length is 4096 tokens.")
CONTEXT_BYTES = 12_000


def is_summary(request):
    return request.system.startswith("Summarize")


def small_model(request):
    if len(request.raw) > CONTEXT_BYTES:
        return TOO_LONG
    return "THE SUMMARY" if is_summary(request) else "An answer."


def exchanges(count, size=500):
    return [
        {"role": role, "content": f"{role} {number} ".ljust(size, ".")}
        for number in range(count)
        for role in ("user", "assistant")
    ]


def phases(turn):
    return [(event["phase"], event["reason"]) for event in turn.events("compaction")]


@both_apis
async def test_the_older_part_becomes_a_summary_and_the_newest_stays(runtime, provider, model):
    provider.respond = small_model
    history = exchanges(15)
    session = await runtime.session(model=model, history=history, systemPrompt="Mine.")
    turn = await runtime.ask(session, "And now?")
    assert (turn.text, len(turn.events("step"))) == ("An answer.", 1)
    assert phases(turn) == [("started", "context_overflow"), ("finished", "context_overflow")]
    summary, *kept, question, _ = runtime.history(session)
    assert "THE SUMMARY" in summary["content"]
    assert (kept, question["content"]) == (history[-len(kept) :], "And now?")
    finished = turn.events("compaction")[1]
    assert (finished["messages"] + len(kept), finished["report"]["summary"]) == (len(history), "THE SUMMARY")
    first, second = (request.prompt for request in provider.requests if is_summary(request))
    assert "user 0 " in first
    assert "THE SUMMARY" in second
    assert provider.requests[-1].system == "Mine."
    assert (len(turn.events("request_provenance")), len(turn.events("turn_usage"))) == (4, 3)


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        HttpError(400, "request (1500 tokens) exceeds the available context size (1024 tokens)"),
        HttpError(400, "Your input exceeds the context window of this model."),
        HttpError(413, "Payload Too Large"),
    ],
)
async def test_each_providers_way_of_saying_so_is_understood(runtime, provider, refusal):
    provider.reply(refusal)
    assert phases(await runtime.ask(await runtime.session(history=exchanges(2))))[-1][0] == "finished"


async def test_a_history_many_times_the_context_goes_on_after_a_change_of_model(runtime, provider):
    provider.respond = small_model
    session = await runtime.session(history=exchanges(500))
    assert (await runtime.ask(session)).text == "An answer."
    assert phases(await runtime.ask(session)) == []


async def test_a_long_conversation_never_fails(runtime, provider):
    provider.respond = small_model
    session = await runtime.session()
    turns = [await runtime.ask(session, "x" * 2000) for _ in range(20)]
    assert 2 <= sum(bool(phases(turn)) for turn in turns) <= 6


async def test_a_known_context_window_is_kept_without_a_refusal(runtime, provider):
    provider.respond = small_model
    turn = await runtime.ask(await runtime.session(model="small/m", history=exchanges(8)))
    assert phases(turn) == [("started", "preflight"), ("finished", "preflight")]
    assert max(len(request.raw) for request in provider.requests) < 2000 * 3


async def test_a_result_larger_than_the_context_is_cut_down_and_stays_with_its_call(runtime, provider):
    provider.respond = small_model
    provider.reply(Call("look"))
    turn = await runtime.start_turn(await runtime.session(LOOK), "go")
    await runtime.answer(turn, f"START{'.' * 100_000}END")
    await runtime.finish(turn)
    (result,) = provider.requests[-1].results
    assert (result[:5], result[-3:], "left out" in result) == ("START", "END", True)


async def test_an_input_larger_than_the_context_fails_only_its_own_turn(runtime, provider):
    provider.respond = small_model
    session = await runtime.session()
    turn, ending = await runtime.failure(session, "x" * 50_000)
    assert (TOO_LONG.message in ending["error"], phases(turn)) == (True, [])
    assert (await runtime.ask(session, "sorry")).text == "An answer."


async def test_a_failed_summary_loses_nothing(runtime, provider):
    provider.reply(TOO_LONG)
    provider.reply(HttpError(403, "not allowed"))
    session = await runtime.session(history=exchanges(5))
    turn, ending = await runtime.failure(session)
    assert (phases(turn)[-1][0], "not allowed" in ending["error"]) == ("failed", True)
    await runtime.ask(session)
    assert provider.requests[-1].messages[1:11] == exchanges(5)


async def test_an_interrupted_summary_loses_nothing_and_is_not_taken_for_an_answer(runtime, provider):
    gate = Gate()
    provider.reply(TOO_LONG)
    provider.reply("half a summary", gate)
    session = await runtime.session(history=exchanges(5))
    turn = await runtime.start_turn(session, "first")
    await gate.reached()
    await runtime.call("turn/interrupt", sessionId=session)
    await runtime.ask(session, "second")
    assert turn.text == ""
    assert [m["content"] for m in provider.requests[-1].messages[1:]] == [
        *(message["content"] for message in exchanges(5)),
        *("first", "second"),
    ]


async def test_a_replacement_past_one_line_comes_as_a_replace_and_then_appends(runtime, provider):
    session = await runtime.session()
    for _ in range(4):
        await runtime.call("session/history/append", sessionId=session, messages=exchanges(6, 2**20))
    provider.reply(TOO_LONG)
    turn = await runtime.ask(session)
    changes = [frame["params"] for frame in turn.frames if frame["method"] == "history/changed"]
    assert [change["replace"] for change in changes] == [False, True, False, False]
    assert runtime.history(session)[:-1] == provider.requests[-1].messages[1:]


async def test_the_running_turns_input_and_the_context_outlast_its_tool_rounds(runtime, provider):
    rounds = iter(range(12))

    def respond(request):
        if len(request.raw) > CONTEXT_BYTES or is_summary(request) or next(rounds, None) is None:
            return small_model(request)
        return ["x" * 3000, Call("nothing")]

    provider.respond = respond
    history = [{"role": "user", "content": "hi", "context": "the shop"}, *exchanges(1)[1:]]
    turn = await runtime.ask(await runtime.session(history=history), [text("Paint this door."), IMAGE])
    assert len(phases(turn)) >= 4
    _, summary, question, *_ = provider.requests[-1].messages
    assert ("the shop" in str(summary), question["content"]) == (True, [text("Paint this door."), IMAGE])


async def test_a_known_context_window_holds_for_a_script_of_one_token_a_character(runtime, provider):
    history = [{"role": role, "content": "漢" * 300} for role in ("user", "assistant") * 5]
    await runtime.ask(await runtime.session(model="small/m", history=history))
    assert max(str(request.messages).count("漢") for request in provider.requests) < 2000
