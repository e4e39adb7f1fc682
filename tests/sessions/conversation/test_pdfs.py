"""A PDF goes as it is to a model that takes one, and as its text to any other."""

import base64
import json

import pytest

from tests.support.chat import configuration
from tests.support.files import data_url, encrypted, inline, pdf, tagged
from tests.support.gateway import Gateway
from tests.support.provider import HttpError

REPORT, SCAN = pdf("the total is 7"), pdf(None)
AS_TEXT = tagged("report", "[page 1]\nthe total is 7")
FIELDS = {"filename": "report.pdf", "file_data": data_url(REPORT, "application/pdf")}
SOURCE = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(REPORT).decode()}
NATIVE = {
    "openrouter/gpt-4o": {"type": "file", "file": FIELDS},
    "azure/gpt-4o": {"type": "input_file", **FIELDS},
    "anthropic/claude-sonnet-4-5": {"type": "document", "source": SOURCE, "title": "report"},
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = configuration(model_server)
    for name, api in {"openrouter": "openai", "azure": "responses", "anthropic": "anthropic"}.items():
        config["providers"][name] = config["providers"]["main"] | {"api": api}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


def copies(request, part):
    """The part may have gained a field at its end, such as `cache_control`."""
    return json.dumps(request.body).count(json.dumps(part)[:-1])


@pytest.mark.parametrize("model", NATIVE)
async def test_a_pdf_goes_whole_and_as_text_after_a_change_of_model(gateway, new_chat, provider, model):
    chat = await new_chat(gateway, model=model)
    await chat.say([inline("report", REPORT)])
    request = await chat.ask("look")
    await chat.call("tool/respond", requestId=request["requestId"], content=[inline("report", REPORT)])
    await chat.ended(request["turnId"])
    assert (copies(provider.requests[-1], NATIVE[model]), provider.violations) == (2, [])
    assert b"total is" not in provider.requests[-1].raw
    sent = json.dumps(await chat.get(f"/turns/{request['turnId']}/model-requests"))
    assert ("<PDF of" in sent, SOURCE["data"] in sent) == (True, False)

    fork = await chat.fork()
    await fork.say("again")
    assert copies(provider.requests[-1], NATIVE[model]) == 2
    await fork.call("session/model/set", model="main/scripted")
    await fork.say("once more")
    assert provider.requests[-1].texts("user")[0] == provider.requests[-1].texts("tool")[0] == AS_TEXT


async def test_a_scan_is_taken_by_a_model_that_sees_its_pages(gateway, new_chat, provider):
    chat = await new_chat(gateway, model="openrouter/gpt-4o")
    await chat.say([inline("scan", SCAN), inline("report", encrypted(REPORT, ""))])
    assert (base64.b64encode(SCAN) in provider.requests[0].raw, provider.requests[0].prompt) == (
        True,
        AS_TEXT,
    )
    await chat.call("session/model/set", model="main/scripted")
    await chat.say("and now?")
    assert "probably a scan" in provider.requests[-1].texts("user")[0]


@pytest.mark.parametrize("refusal", ["Invalid file data", "maximum context length is 8192 tokens"])
async def test_a_refused_pdf_does_not_end_the_conversation(gateway, new_chat, provider, refusal):
    provider.respond = lambda request: HttpError(400, refusal) if b"file_data" in request.raw else "ok"
    chat = await new_chat(gateway, model="openrouter/gpt-4o")
    await chat.say([inline("report", REPORT)])
    assert (await chat.say("hello?"))["stopReason"] == "completed"
