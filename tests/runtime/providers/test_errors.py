"""What kind of failure an error is, which words it keeps, and how long it is retried."""

import asyncio
import json
import socket
from dataclasses import replace

import pytest

from tests.runtime.bench import delta, sse
from tests.runtime.providers.direct import all_apis
from tests.support.provider import HttpError, Raw, StreamError
from turngate.protocol import events
from turngate.protocol.models.provider_config import DEFAULT_MAX_ATTEMPTS
from turngate.protocol.utils.redact import Redactor
from turngate.runtime.providers import client

UPSTREAM = json.dumps({"error": {"message": "fewer, please", "code": "context_length_exceeded"}})
SPENT = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
PAGE = "<html><head><title>502 Bad Gateway</title></head><body><center>nginx</center></body></html>"


def said(message="no", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (400, said("Send fewer tokens.", code="context_length_exceeded"), "overflow", "Send fewer tokens."),
        (400, said(type="exceed_context_size_error", code=400), "overflow", "no"),
        (400, said("Provider returned error", metadata={"raw": UPSTREAM}), "overflow", "fewer, please"),
        (400, said("内容不合规", code="1301"), "refused", "内容不合规"),
        (403, said("flagged", code=403), "refused", "flagged"),
        (400, [said("bad key", details=[{"reason": "API_KEY_INVALID"}])], "fatal", "bad key"),
        (429, said(**SPENT), "fatal", "no"),
        (429, said("too many tokens for your context window tier"), "transient", "window tier"),
        (400, {"error": "Bad Request", "message": "top_p is wrong"}, "refused", "top_p is wrong"),
        (502, PAGE, "transient", 'HTTP 502: the server sent a web page that says "502 Bad Gateway"'),
    ],
)
async def test_an_http_error_is_told_apart_by_its_status_and_code(direct, status, body, kind, words):
    direct.reply(HttpError(status, body=body))
    error = await direct.failure()
    assert (error.kind, error.status) == (kind, status)
    assert error.message.endswith(words)


FAILED = {"type": "response.failed", "response": said("busy", code="server_error")}


@pytest.mark.parametrize(
    ("api", "event", "kind", "words"),
    [
        ("openai", {"x_groq": {"error": "over capacity"}}, "transient", "over capacity"),
        ("openai", {"choices": [{"finish_reason": "error", **said("gone", code=502)}]}, "transient", "gone"),
        ("openai", delta("insufficient_system_resource"), "transient", "insufficient_system_resource"),
        ("openai", {"object": "error", "message": "bad", "code": 400}, "refused", "bad"),
        ("responses", FAILED, "transient", "busy"),
        ("responses", {"type": "error", "code": "context_length_exceeded", "message": "x"}, "overflow", "x"),
    ],
)
async def test_an_error_inside_a_stream_is_told_apart_too(direct, api, event, kind, words):
    direct.reply(sse(event))
    error = await direct.failure(to=direct.endpoint(api=api))
    assert error.kind == kind
    assert words in error.message


@all_apis
async def test_a_secret_header_is_hidden_and_an_apis_path_is_kept(direct, api):
    direct.reply(StreamError("token hunter2hunter2 must use /v1/responses, see /etc/llm/conf"))
    error = await direct.failure(to=direct.endpoint(api=api, headers={"X-Auth": "Token hunter2hunter2"}))
    assert Redactor()(error.message).endswith("token [hidden] must use /v1/responses, see [path]")


@pytest.fixture
def waits(monkeypatch):
    """The seconds between attempts, which then pass at once."""
    asked = []

    class Impatient:
        def __getattr__(self, name):
            return getattr(asyncio, name)

        async def sleep(self, seconds):
            asked.append(seconds)

    monkeypatch.setattr(client, "asyncio", Impatient())
    return asked


async def test_by_default_retries_go_on_for_about_a_minute(direct, waits):
    direct.server.respond = lambda request: HttpError(500, "down")
    await direct.failure(to=direct.endpoint(max_attempts=DEFAULT_MAX_ATTEMPTS))
    assert 55 < sum(waits) < 80
    reasons = [event.reason for event in direct.events if isinstance(event, events.Retry)]
    assert reasons == ["provider 'main': HTTP 500: down"] * len(waits)


async def test_a_short_retry_after_does_not_use_up_the_attempts_in_seconds(direct, waits):
    direct.server.respond = lambda request: HttpError(429, "slow down", {"Retry-After": "1"})
    await direct.failure(to=direct.endpoint(max_attempts=DEFAULT_MAX_ATTEMPTS))
    assert waits[0] == 1 and 55 < sum(waits) < 80


async def test_an_address_where_nothing_listens_fails_within_seconds(direct, waits):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        await direct.failure(to=replace(direct.endpoint(max_attempts=DEFAULT_MAX_ATTEMPTS), base_url=url))
    assert 0 < sum(waits) < 4


async def test_a_delay_in_the_body_is_waited_for(direct, waits):
    direct.reply(HttpError(429, body=[said(status="RESOURCE_EXHAUSTED", details=[{"retryDelay": "34.5s"}])]))
    await direct.ask(to=direct.endpoint(max_attempts=2))
    assert waits == [34.5]


async def test_a_stream_of_only_comments_has_a_limit(direct):
    direct.reply(Raw(*[": still here\n\n"] * 3000))
    error = await direct.failure(to=direct.endpoint(stream_timeout=4))
    assert (error.message, error.retryable) == (
        "provider 'main': timed out: only keep-alives came for 8 s",
        True,
    )
