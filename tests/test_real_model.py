"""A real model through the gateway. Opt-in: see `docs/contributing.md`."""

import os

import pytest

from turngate.client import Client

URL = os.environ.get("TURNGATE_TEST_MODEL_URL")
APIS = os.environ.get("TURNGATE_TEST_MODEL_API", "openai").split(",")

pytestmark = pytest.mark.skipif(not URL, reason="opt-in: set TURNGATE_TEST_MODEL_URL and TURNGATE_TEST_MODEL")


async def ask(session, question):
    """The answer, in the pieces in which it was streamed."""
    events = [event async for event in session.stream(question)]
    assert events[-1].params["stopReason"] == "completed", events[-1].params
    pieces = [event.text for event in events if event.text]
    print(f"{question!r} -> {''.join(pieces)!r} in {len(pieces)} pieces")
    return pieces


@pytest.mark.parametrize("api", APIS)
async def test_a_real_model_answers_remembers_and_forgets(start_gateway, api):
    provider = {"api": api, "base_url": URL, "api_key": os.environ.get("TURNGATE_TEST_MODEL_KEY", "")}
    model = f"real/{os.environ['TURNGATE_TEST_MODEL']}"
    gateway = start_gateway({"model": model, "providers": {"real": provider}})
    async with Client(gateway.url, gateway.key) as client:
        session = await client.create_session()
        answer = await ask(session, "My name is Priscilla. What is the capital of France?")
        assert "Paris" in "".join(answer)
        assert len(answer) > 1
        assert "Priscilla" in "".join(await ask(session, "What is my name?"))
        await session.reset()
        forgotten = "".join(await ask(session, "What is my name?"))
        assert forgotten.strip()
        assert "Priscilla" not in forgotten
        assert (await session.info()).usage.completion_tokens > 0
