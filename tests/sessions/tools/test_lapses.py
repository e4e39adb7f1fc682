"""Claims whose holder goes away."""

LIMITS = {"claim_grace": 0.3}


async def claim_and_leave(chat, request, key="first"):
    async with chat.gateway.socket(chat.id) as tab:
        await tab.call("tool/claim", requestId=request["requestId"], claimKey=key)


async def outlast_the_grace(gateway, new_chat):
    """Let a claim that is made now lapse, in another session."""
    witness = await new_chat(gateway)
    tab = await witness.tab()
    await claim_and_leave(witness, await witness.ask("look"))
    await tab.next("tool/released")


async def test_after_a_reload_a_read_is_released_and_runs_again(chat, provider):
    request = await chat.ask("look")
    named = {"requestId": request["requestId"]}
    await claim_and_leave(chat, request)
    reloaded = await chat.tab(after=0)
    assert (await reloaded.next("tool/released"))["requestId"] == request["requestId"]
    assert (await chat.get())["pending"] == [request]

    await reloaded.call("tool/claim", **named, claimKey="second")
    assert (await chat.refused("tool/respond", **named, content="stale", claimKey="first")).kind == "claimed"
    await reloaded.call("tool/respond", **named, content="looked again")
    await chat.ended(request["turnId"])
    assert provider.requests[1].results == ["looked again"]


async def test_after_a_reload_an_actuator_is_never_run_again(chat, provider):
    request = await chat.ask("click")
    again = {"requestId": request["requestId"], "claimKey": "second"}
    await claim_and_leave(chat, request)
    reloaded = await chat.tab(after=0)
    assert (await reloaded.refused("tool/claim", **again)).kind in ("claimed", "not_pending")
    assert (await reloaded.next("request/resolved"))["outcome"] == "unknown"
    assert (await reloaded.refused("tool/claim", **again)).kind == "not_pending"
    assert (await reloaded.next("turn/completed"))["stopReason"] == "completed"
    assert reloaded.all("tool/released") == []
    assert "may have run" in provider.requests[1].results[0]


async def test_a_claim_lasts_while_any_socket_holds_its_key(gateway, chat, new_chat):
    request = await chat.ask("click")
    named = {"requestId": request["requestId"]}
    second = await chat.tab()
    async with gateway.socket(chat.id) as first:
        for tab in (first, second):
            await tab.call("tool/claim", **named, claimKey="k")
    await outlast_the_grace(gateway, new_chat)
    await second.call("tool/respond", **named, content="done")
    assert await chat.outcomes() == ["answered"]


async def test_a_rest_claim_outlasts_the_grace(gateway, chat, new_chat):
    named = {"requestId": (await chat.ask("click"))["requestId"], "claimKey": "k"}
    await chat.call("tool/claim", **named)
    async with gateway.socket(chat.id):
        pass
    await outlast_the_grace(gateway, new_chat)
    await chat.call("tool/respond", **named, content="done")
    assert await chat.outcomes() == ["answered"]


async def test_a_reconnect_within_the_grace_keeps_the_claim(own_chat, new_chat):
    chat = await own_chat(claim_grace=6)
    request = await chat.ask("click")
    tab = await chat.tab()
    await claim_and_leave(chat, request)
    assert (await chat.get())["pending"][0]["claimed"]
    await tab.call("tool/claim", requestId=request["requestId"], claimKey="first")
    await outlast_the_grace(chat.gateway, new_chat)
    await tab.call("tool/respond", requestId=request["requestId"], content="done")
    assert await chat.outcomes() == ["answered"]
