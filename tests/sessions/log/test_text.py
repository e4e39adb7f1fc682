"""Text arrives as it was sent, live and replayed."""

import pytest

from tests.support.chat import said
from tests.support.provider import Call, Text

AWKWARD = 'a\u2028b\u2029c\u0085d\r\ndata: e\n\n\x00\x1e%s%d "\\ud83d" 😀'


@pytest.mark.parametrize(
    ("sent", "kept"),
    [(AWKWARD, AWKWARD), ("cut \ud83d and \ude00!", "cut \ufffd and \ufffd!")],
    ids=["line separators", "lone surrogates"],
)
async def test_text_in_a_prompt_token_argument_and_result(gateway, chat, door, provider, sent, kept):
    tab = await chat.tab()
    provider.reply(Call("click", {"text": sent}))
    provider.reply(Text(sent))
    async with gateway.sse(chat.path + "/events") as stream:
        await door.call("turn/start", input=sent)
        request = (await tab.next("item/tool_request"))["event"]
        await door.call("tool/respond", requestId=request["request_id"], content=sent)
        assert (await tab.next("turn/completed"))["stopReason"] == "completed"
        assert [await anext(stream) for _ in tab.events] == tab.events

    assert (request["args"], tab.text) == ({"text": kept}, kept)
    assert (provider.requests[1].prompt, provider.requests[1].results) == (kept, [kept])
    assert said(await chat.messages()) == [
        ("user", kept),
        ("assistant", None),
        ("tool", kept),
        ("assistant", kept),
    ]
    replayed = await chat.tab(after=0)
    await replayed.next("turn/completed")
    assert replayed.events == tab.events == await chat.events()
    assert (await gateway.ok("PATCH", chat.path, {"title": sent}))["title"] == kept

    await (await chat.fork()).say("restored from the store")
    assert provider.requests[2].messages[:-2] == provider.requests[1].messages


async def test_the_largest_answer_that_is_accepted_reaches_the_model_and_can_be_restored(
    gateway, chat, provider
):
    request = await chat.ask("look")
    answer = "x" * (16 * 1024 * 1024 - 1100)
    await chat.call("tool/respond", requestId=request["requestId"], content=answer, isError=True)
    assert (await chat.ended(request["turnId"]))["stopReason"] == "completed"
    await gateway.kill_runtimes()
    assert (await chat.say("again"))["stopReason"] == "completed"
    assert [answer in sent.texts("tool")[0] for sent in provider.requests[1:]] == [True, True]
    await chat.check_log()
