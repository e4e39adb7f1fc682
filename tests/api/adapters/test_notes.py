"""A scheduled note from the application, as each protocol's own client shows it."""

from tests.support.provider import Gate


async def test_a_page_joins_the_turn_and_never_takes_the_note_for_the_users_words(new_chat, provider, kind):
    provider.reply("It has ", gate := Gate(), "arrived.")
    chat = await new_chat()
    await chat.post("/turns", {"input": "Parcel delivered", "origin": "app", "runAt": "2020-01-01T00:00Z"})
    await gate.reached()
    page = await chat.page()
    rejoining = page.rejoin()
    await page.shows(lambda seen: seen.text)
    gate.open()

    seen = await rejoining
    assert (seen.text, seen.error) == ("It has arrived.", None)
    if kind == "ag-ui":
        assert (seen.messages[0]["role"], seen.messages[0]["content"]) == ("developer", "Parcel delivered")
        reloaded = await (await chat.page()).rejoin()
        assert [message["role"] for message in reloaded.messages] == ["developer", "assistant"]
        cut_short = await (await chat.page(seen.messages[:1])).retry()
        assert [message["role"] for message in cut_short.messages] == ["developer", "assistant"]
    else:
        assert [message["metadata"] for message in seen.messages] == [{"applicationNote": "Parcel delivered"}]
    assert (await page.send("Thanks")).error is None
    assert await chat.endings() == ["completed", "completed"]
