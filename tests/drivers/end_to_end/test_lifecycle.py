"""Reset, fork, a killed process, a restart and delete, on each runtime, with the fidelity in the docs."""

from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

import pytest

from tests.drivers.end_to_end import table
from tests.drivers.end_to_end.media import files_with, image_files, image_part, png
from tests.drivers.end_to_end.subject import CLICK, PROVIDER_KEY, click, every_runtime, recap_of, said
from tests.support.gateway import Gateway
from tests.support.provider import Gate
from tests.support.waiting import until, until_none
from turngate.protocol.conversation.transcript import MAY_HAVE_RUN


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server, oda_cache):
    with Gateway(tmp_path_factory.mktemp("gateway"), every_runtime(model_server), env=oda_cache) as gateway:
        yield gateway


@pytest.fixture(scope="module", params=table.COLUMNS)
def runtime_name(request):
    """One runtime's tests run together, because a restart stops the processes of all."""
    return request.param


async def remembering(subject, provider, word="noted", **options):
    """A session that has had one turn."""
    session = await subject.create(**options)
    folder, answer = subject.gateway.data_dir / "runtimes" / "stock", f"{word}-answer"
    others = {*files_with(folder, f"{word}-prompt")}
    provider.reply(answer)
    await subject.say(session, f"{word}-prompt")
    if subject.name == "stock":  # It saves a turn a moment after the end.
        await until(lambda: ({*files_with(folder, answer)} - others) & {*files_with(folder, '"turn/end"')})
    return session


async def assert_restored(subject, provider, session, after):
    """Its next turn carries the first, in the way that the docs give, and the one after adds no recap."""
    fidelity = subject.fidelity(after)
    await subject.say(session, "recall")
    request = provider.requests[-1]
    assert (await subject.restorations(session))[-1] == fidelity
    if fidelity == "exact":
        assert (request.texts("user")[0], request.texts("assistant")[0]) == ("noted-prompt", "noted-answer")
        assert b"<recap>" not in request.raw
    else:
        assert "user: noted-prompt\nassistant: noted-answer" in recap_of(request)
        assert (request.texts("assistant"), "noted" in request.system) == ([], False)
    await subject.say(session, "once more")
    assert provider.requests[-1].raw.count(b"noted-answer") == 1
    assert "<recap>" not in str(await subject.gateway.messages(session))


@asynccontextmanager
async def a_reset_forgets(subject, provider):
    session = await remembering(subject, provider, "forgotten")
    yield
    await subject.gateway.ok("POST", f"/v1/sessions/{session}/reset")
    assert await subject.gateway.messages(session) == []
    await subject.say(session, "fresh")
    assert b"forgotten" not in provider.requests[-1].raw
    await until_none(lambda: files_with(subject.gateway.data_dir / "runtimes", "forgotten-prompt"))


async def test_a_reset_forgets(subject, provider):
    async with a_reset_forgets(subject, provider):
        pass


async def test_a_truncation_forgets_the_later_turns(subject, provider):
    session = await remembering(subject, provider)
    body = {"beforeTurnId": (await subject.say(session, "taken-back"))["turnId"]}
    await subject.gateway.ok("POST", f"/v1/sessions/{session}/truncate", body)
    await assert_restored(subject, provider, session, "fork")
    assert b"taken-back" not in provider.requests[-1].raw


async def test_a_fork_has_the_conversation_and_goes_its_own_way(subject, provider):
    source = await remembering(subject, provider)
    left_out = await subject.say(source, "left-out")
    body = {"beforeTurnId": left_out["turnId"]}
    fork = await subject.gateway.ok("POST", f"/v1/sessions/{source}/fork", body)
    assert fork["runtime"] == subject.name
    await assert_restored(subject, provider, fork["id"], "fork")
    assert b"left-out" not in provider.requests[-1].raw
    await subject.gateway.ok("DELETE", f"/v1/sessions/{fork['id']}")
    await subject.say(source, "the source goes on")
    assert b"left-out" in provider.requests[-1].raw
    assert b"recall" not in provider.requests[-1].raw


@asynccontextmanager
async def an_idle_session_keeps_its_settings(subject, provider):
    options = {"tools": [CLICK], "systemPrompt": "Be kind."} if subject.can("tools") else {}
    session = await remembering(subject, provider, model="main/large", **options)
    first = provider.requests[-1]
    yield
    await assert_restored(subject, provider, session, "lost process")
    last = provider.requests[-1]
    assert (last.model, last.system, last.tools) == ("large", first.system, first.tools)


@asynccontextmanager
async def the_streaming_turn_goes_on_or_fails_alone(subject, provider):
    session, gate = await remembering(subject, provider), Gate()
    provider.reply("partial", gate)
    async with subject.gateway.socket(session) as socket:
        await socket.call("turn/start", input="cut-short")
        await (socket.next("item/token") if subject.can("liveTokens") else gate.reached())
        if goes_on := subject.can("continueAnswers"):
            provider.reply("partial", " and whole", when="cut-short")
        yield
        ending = await socket.next("turn/completed")
    assert (ending["stopReason"], ending["retryable"]) == ("completed" if goes_on else "error", not goes_on)
    turn = await subject.gateway.ended(session, ending["turnId"])
    assert turn["text"] == "partial" * subject.can("liveTokens") + " and whole" * goes_on
    await subject.say(session, "recall")
    assert await subject.restorations(session) == [subject.fidelity("during a turn")]
    for words in "noted-prompt", "noted-answer", "cut-short", turn["text"]:
        assert words.encode() in provider.requests[-1].raw


@asynccontextmanager
async def a_turn_that_has_just_ended_loses_no_answer(subject, provider):
    provider.reply("last-words", when="one-more")
    async with subject.chat() as socket:
        await socket.call("turn/start", input="one-more")
        await socket.next("turn/completed")
        yield
    await subject.say(socket.session["id"], "what-was-that")
    [request] = [request for request in provider.requests if b"what-was-that" in request.raw]
    assert request.raw.count(b"last-words") == 1


@asynccontextmanager
async def a_waiting_turn_never_asks_twice(subject, provider):
    if await subject.lacks("tools", tools=[CLICK]):
        yield
        return
    gateway, session = subject.gateway, await subject.create(tools=[CLICK])
    provider.reply(click())
    turn = await gateway.turn(session, "Buy it.", wait=False)
    [request] = await gateway.pending(session)
    path, key = f"/v1/sessions/{session}/tool-requests/{request['requestId']}", {"claimKey": "k" * 32}
    await gateway.ok("POST", f"{path}/claim", key)
    yield
    answer = await gateway.request("POST", path, {"content": "clicked", **key})
    ended = await gateway.ended(session, turn["turnId"])
    if subject.can("continue"):
        assert (answer.status_code, ended["stopReason"]) == (200, "completed")
        assert provider.requests[-1].results == ["clicked"]
    else:
        assert (answer.json()["kind"], ended["stopReason"], ended["retryable"]) == (
            "not_pending",
            "error",
            True,
        )
        await subject.say(session, "and?")
        assert MAY_HAVE_RUN.encode() in provider.requests[-1].raw
    assert [frame["method"] for frame in await gateway.events(session)].count("item/tool_request") == 1


async def test_a_process_is_killed(subject, provider):
    """Starting the real Oda is slow, so the scenarios share one kill. Each `yield` is that moment."""
    idle = [an_idle_session_keeps_its_settings, a_reset_forgets, a_delete_erases_the_runtimes_files]
    busy = [
        a_waiting_turn_never_asks_twice,
        the_streaming_turn_goes_on_or_fails_alone,
        a_turn_that_has_just_ended_loses_no_answer,
    ]
    # A process that runs one turn at a time needs a kill for each of the last three.
    kills = [idle + busy] if subject.can("concurrentTurns") else [idle + busy[1:2], busy[:1], busy[2:]]
    for scenarios in kills:
        await subject.create()
        [pid] = await subject.pids()
        async with AsyncExitStack() as stack:
            for scenario in scenarios:
                await stack.enter_async_context(scenario(subject, provider))
            await subject.kill({pid})


@pytest.mark.parametrize("ending", ["stop", "kill"])
async def test_a_session_outlives_the_gateway(subject, provider, ending):
    session = await remembering(subject, provider)
    before = await subject.gateway.messages(session)
    async with a_waiting_turn_never_asks_twice(subject, provider) if ending == "kill" else nullcontext():
        getattr(subject.gateway, ending)()
        await until_none(lambda: files_with(subject.gateway.data_dir, PROVIDER_KEY))
        subject.gateway.start()
    assert await subject.gateway.messages(session) == before
    assert said(before) == [("user", "noted-prompt"), ("assistant", "noted-answer")]
    await assert_restored(subject, provider, session, "restart")


async def test_it_keeps_files_only_if_it_has_no_ephemeral_sessions(subject, provider):
    await remembering(subject, provider)
    kept = files_with(subject.gateway.data_dir / "runtimes" / subject.name, "noted-prompt")
    assert bool(kept) != subject.can("ephemeral")


@asynccontextmanager
async def a_delete_erases_the_runtimes_files(subject, provider, running=False):
    gateway, gate = subject.gateway, Gate()
    bystander, session = await remembering(subject, provider), await subject.create()
    provider.reply("to-be-deleted-answer")
    await subject.say(session, [{"type": "text", "text": "to-be-deleted-prompt"}, image_part(png(1))])
    async with gateway.socket(session) as socket:
        if running:
            provider.reply("to-be-deleted-partial", gate, "to-be-deleted-rest")
            await socket.call("turn/start", input="to-be-deleted-again")
            await gate.reached()
        yield
        await gateway.ok("DELETE", f"/v1/sessions/{session}")
        gate.open()
        await socket.next("session/deleted")
        assert await socket.closed() == 4404
    await subject.say(bystander, "still here?")
    assert b"noted-answer" in provider.requests[-1].raw
    # The store holds random bytes, so the text must be too long to turn up among them.
    await until_none(lambda: files_with(gateway.data_dir, "to-be-deleted-"))
    await until_none(lambda: image_files(gateway.data_dir))
    assert (await gateway.request("GET", f"/v1/sessions/{session}")).status_code == 404


@pytest.mark.parametrize("running", [False, True])
async def test_delete_erases_the_runtimes_files_too(subject, provider, running):
    async with a_delete_erases_the_runtimes_files(subject, provider, running):
        pass
