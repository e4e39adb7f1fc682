"""Providers that refuse, stall or break off, on both APIs."""

import socket
import time
from email.utils import formatdate

import pytest

from tests.runtime.bench import ANTHROPIC, COMMAND, IMAGE, KEY, LOOK, Bench, both_apis, shared_loop, sse, text
from tests.support.provider import DEFAULT_ANSWER, Call, Cut, Gate, HttpError, Raw, StreamError, Text
from tests.support.waiting import until

pytestmark = shared_loop

AT_ONCE = {"Retry-After": "0"}


@both_apis
@pytest.mark.parametrize("status", [408, 409, 429, 500, 529])
async def test_a_passing_failure_is_retried_and_announced(runtime, provider, model, status):
    provider.reply(HttpError(status, "later, please", AT_ONCE))
    turn = await runtime.ask(await runtime.session(model=model))
    (retry,) = turn.events("retry")
    assert (retry["attempt"], retry["max_attempts"], turn.text) == (1, 3, DEFAULT_ANSWER)
    assert retry["reason"].endswith(f"HTTP {status}: later, please")
    assert provider.requests[0].raw == provider.requests[1].raw


async def test_the_delay_doubles_and_the_last_failure_ends_the_turn(runtime, provider):
    provider.respond = lambda request: HttpError(503, f"down {len(provider.requests)}")
    turn, ending = await runtime.failure(await runtime.session())
    first, second = (retry["delay_ms"] for retry in turn.events("retry"))
    assert 375 <= first <= 500 < 750 <= second <= 1000
    assert (ending["error"], ending["retryable"]) == ("provider 'openai': HTTP 503: down 3", True)


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
async def test_retry_after_sets_the_delay_and_an_interrupt_cuts_it_short(runtime, provider, form):
    headers = {
        "seconds": {"Retry-After": "50"},
        "milliseconds": {"retry-after-ms": "50000", "Retry-After": "1"},
        "date": {"Retry-After": formatdate(time.time() + 50, usegmt=True)},
    }
    provider.reply(HttpError(429, "slow down", headers[form]))
    session = await runtime.session()
    turn = await runtime.start_turn(session, "hello")
    assert 20_000 < (await turn.event("retry"))["delay_ms"] <= 50_000
    await runtime.call("turn/interrupt", sessionId=session)
    assert ((await turn.completed())["stopReason"], len(provider.requests)) == ("interrupted", 1)


@pytest.mark.parametrize(
    ("refusal", "retryable"),
    [
        (HttpError(400, "bad request"), False),
        (HttpError(401, "bad key"), False),
        (HttpError(307, "moved", {"Location": "/v1/messages"}), False),
        (HttpError(429, "no credit", code="insufficient_quota"), False),
        (HttpError(429, "tomorrow", {"Retry-After": "86400"}), True),
    ],
)
async def test_what_a_short_wait_cannot_mend_fails_at_once(runtime, provider, refusal, retryable):
    provider.reply(refusal)
    _, ending = await runtime.failure(await runtime.session())
    assert ending["error"].endswith(refusal.message)
    assert (ending.get("retryable", False), len(provider.requests)) == (retryable, 1)


async def test_a_path_that_the_server_lacks_points_to_base_url(runtime, provider):
    provider.reply(HttpError(404, "Not Found"))
    _, ending = await runtime.failure(await runtime.session())
    assert "HTTP 404: Not Found; check the model's name, and the provider's base_url" in ending["error"]


async def test_a_key_that_the_provider_quotes_back_is_hidden(runtime, provider):
    provider.reply(HttpError(500, f"cannot check {KEY}", AT_ONCE))
    provider.reply(HttpError(401, f"Incorrect API key provided: {KEY}"))
    _, ending = await runtime.failure(await runtime.session())
    assert ending["error"].endswith("Incorrect API key provided: [hidden]")
    assert KEY not in str(runtime.frames)


@both_apis
@pytest.mark.parametrize(
    ("end", "words"),
    [
        (StreamError("the GPU fell over"), "the GPU fell over"),
        (Cut(), "ended before the answer was complete"),
        (Cut(clean=True), "ended before the answer was complete"),
        (Raw('data: {"choices": [{"del'), "ended before the answer was complete"),
        (Raw("data: nonsense\n\n"), "nonsense"),
    ],
)
async def test_a_stream_that_breaks_fails_the_turn_and_keeps_its_text(runtime, provider, model, end, words):
    provider.reply(Text("half ", "an answer"), Call("look"), end)
    session = await runtime.session(LOOK, model=model)
    turn, ending = await runtime.failure(session)
    assert words in ending["error"]
    assert (turn.text, turn.events("tool_request"), len(provider.requests)) == ("half an answer", [], 1)
    await runtime.ask(session, "go on")
    assert provider.requests[-1].texts("assistant") == ["half an answer"]


async def test_an_overloaded_stream_is_retried_only_while_nothing_was_shown(runtime, provider):
    provider.reply(sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}))
    turn = await runtime.ask(await runtime.session(model=ANTHROPIC))
    assert (turn.events("retry")[0]["reason"], turn.text) == (
        "provider 'anthropic': Overloaded",
        DEFAULT_ANSWER,
    )


@pytest.mark.parametrize("body", ['{"error": "no such model"}', "<html>no such model</html>"])
async def test_a_200_that_is_no_stream_fails_with_what_it_says(runtime, provider, body):
    provider.reply(Raw(body))
    assert "no such model" in (await runtime.failure(await runtime.session()))[1]["error"]


@pytest.mark.parametrize("before", [[], ["some text"]], ids=["before the headers", "in mid-stream"])
async def test_a_silent_provider_times_out_and_is_hung_up_on(runtime, provider, before):
    provider.reply(*before, Gate())
    _, ending = await runtime.failure(await runtime.session(model="impatient/m"))
    assert "silent for 3 s" in ending["error"]
    assert ending["retryable"]
    await until(lambda: provider.requests[0].abandoned)


@both_apis
async def test_an_image_that_the_model_refuses_fails_only_its_own_turn(runtime, provider, model):
    provider.respond = lambda request: (
        HttpError(400, "Could not process image") if b"QUJD" in request.raw else None
    )
    session = await runtime.session(model=model)
    assert "Could not process image" in (await runtime.failure(session, [text("see"), IMAGE]))[1]["error"]
    await runtime.ask(session, "never mind")
    assert b"an image that this model does not accept" in provider.requests[-1].raw
    assert runtime.history(session)[0]["content"] == [text("see"), IMAGE]


async def test_a_model_that_nobody_serves_fails_the_turn_until_it_is_changed(runtime):
    session = await runtime.session(model="unheard-of")
    assert "unheard-of" in (await runtime.failure(session))[1]["error"]
    await runtime.call("session/model/set", sessionId=session, model="demo/echo")
    assert (await runtime.ask(session, "again")).text == "again"


async def test_a_provider_that_is_not_listening_is_named_without_its_address(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        config = tmp_path / "turngate.toml"
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        config.write_text(f'[providers.down]\nbase_url = "{url}"\nmax_attempts = 1\n')
        async with Bench([*COMMAND, "--config", config], home=tmp_path) as runtime:
            await runtime.handshake()
            _, ending = await runtime.failure(await runtime.session(model="down/m"))
    assert ending["error"] == "provider 'down': could not connect: Connection refused"
