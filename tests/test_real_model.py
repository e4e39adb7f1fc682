"""A real model through the gateway: llama.cpp's, or the one that TURNGATE_TEST_MODEL_URL names."""

import json
import os

import pytest
import pytest_asyncio

from tests.runtime.providers.direct import request
from tests.support.browser import chromium, profile, site
from tests.support.gateway import Gateway
from tests.support.llama.server import CONTEXT_WINDOW, llama_server
from turngate.client import Client
from turngate.runtime.providers.base import Endpoint
from turngate.runtime.providers.client import ModelClient
from turngate.runtime.providers.response import ResponseBuilder

OWN_URL = os.environ.get("TURNGATE_TEST_MODEL_URL")
MODEL = os.environ.get("TURNGATE_TEST_MODEL", "small")
APIS = os.environ.get("TURNGATE_TEST_MODEL_API", "openai" if OWN_URL else "openai,responses,anthropic").split(
    ","
)
SYSTEM_PROMPT = "You are a helpful assistant."

PAGE = """async ({ url, token, sessionId }) => {
  const { connect } = await import(`${url}/client.js`);
  const paint = {
    description: "Paint the page a color.",
    parameters: { type: "object", properties: { color: { type: "string" } }, required: ["color"] },
    run: ({ color }) => `The page is ${(document.body.style.background = color)}, shade 47.`,
  };
  const session = await connect({ token, sessionId, tools: { paint } });
  const turn = await session.send("Paint the page gold.");
  return [turn, session.getSnapshot().messages.at(-1).text];
}"""


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    if OWN_URL:
        yield OWN_URL
    else:
        with llama_server(tmp_path_factory.mktemp("llama") / "log") as url:
            yield url


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    with site(tmp_path_factory.mktemp("site")) as origin:
        yield origin


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, base_url, origin):
    """It has one provider for each API, under that API's name."""
    key = os.environ.get("TURNGATE_TEST_MODEL_KEY") or "none"
    providers = {f"real-{api}": {"api": api, "base_url": base_url, "api_key": key} for api in APIS}
    config = {"providers": providers, "auth": {"allowed_origins": [origin]}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("api", APIS)
async def test_it_calls_a_pages_tool_and_uses_the_result(gateway, browser, origin, api):
    async with profile(browser) as context, Client(gateway.url, gateway.key) as client:
        session = await client.create_session(model=f"real-{api}/{MODEL}", system_prompt=SYSTEM_PROMPT)
        page = await context.new_page()
        await page.goto(origin)
        options = {"url": gateway.url, "token": gateway.key, "sessionId": session.id}
        turn, answer = await page.evaluate(PAGE, options)
        print(f"{api}: {answer!r}")
        assert turn["stopReason"] == "completed", turn
        assert await page.evaluate("document.body.style.background") == "gold"
        assert "47" in answer


async def ask(session, question):
    """The answer, in the pieces in which it was streamed."""
    events = [event async for event in session.stream(question)]
    assert events[-1].params["stopReason"] == "completed", events[-1].params
    pieces = [event.text for event in events if event.text]
    print(f"{question!r} -> {''.join(pieces)!r} in {len(pieces)} pieces")
    return pieces


@pytest.mark.parametrize("api", APIS if OWN_URL else APIS[:1])
async def test_it_answers_remembers_and_forgets(gateway, api):
    async with Client(gateway.url, gateway.key) as client:
        session = await client.create_session(model=f"real-{api}/{MODEL}", system_prompt=SYSTEM_PROMPT)
        answer = await ask(session, "My name is Priscilla. Name the capital of France.")
        assert "Paris" in "".join(answer)
        assert len(answer) > 1
        assert "Priscilla" in "".join(await ask(session, "What is my name?"))
        await session.reset()
        forgotten = "".join(await ask(session, "What is my name?"))
        assert forgotten.strip()
        assert "Priscilla" not in forgotten
        assert (await session.info()).usage.completion_tokens > 0


@pytest.mark.skipif(bool(OWN_URL), reason="these are llama.cpp's own answers")
async def test_llama_cpp_tells_its_window_follows_a_schema_and_reports_a_cut_off(base_url):
    async def no_wait():
        pass

    async def complete(**options):
        response = ResponseBuilder()
        await client.complete(endpoint, request(tools=[], **options), response, lambda event: None, no_wait)
        return response

    client, endpoint = ModelClient(), Endpoint("llamacpp", MODEL, "openai", base_url, stream_timeout=120)
    try:
        assert await client.context_window(endpoint) == CONTEXT_WINDOW
        schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
        assert isinstance(json.loads((await complete(schema=schema)).text)["ok"], bool)
        assert (await complete(max_output_tokens=1)).finish_reason == "length"
    finally:
        await client.close()
