"""Oda's own Python SDK, unchanged, on the built-in runtime."""

import base64
import importlib.util
import shutil
import sysconfig

import pytest

from tests.drivers.end_to_end.media import png
from tests.drivers.end_to_end.subject import dispatch
from tests.support import shared_provider
from tests.support.needs import need
from tests.support.provider import Finish

model_server, provider = shared_provider.model_server, shared_provider.provider

PATCH = """\
- {id: persistent-bash, disabled: true}
- insert:
    - id: llm
      name: '@deepseek-ai/dsh-llm-pi-ai'
      config:
        providers:
          gw:
            api: openai-completions
            baseURL: !!js process.env.MODEL_URL
            apiKeyEnv: MODEL_KEY
            models: [{id: small, input: [text, image]}]
"""


@pytest.fixture
def harness(tmp_path):
    need(importlib.util.find_spec("deepseek_harness"), "the `ci` group is not installed")
    program = need(shutil.which("turngate-dsh", path=sysconfig.get_path("scripts")), "run scripts/setup")
    from deepseek_harness import DeepSeekHarness

    def make(env=(), **options):
        folders = {"dsh_home": str(tmp_path / "dsh"), "cwd": str(tmp_path)}
        return DeepSeekHarness(
            dsh_bin=program, env={"HOME": str(tmp_path), **dict(env)}, **folders, **options
        )

    return make


def test_a_conversation_on_the_default_route_outlives_its_process(harness, provider, tmp_path):
    route = {"base_url": provider.url.removesuffix("/v1"), "api_key": "sk-for-the-sdk"}
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png(1)).decode()}
    provider.reply("Hello, ", "Ann.")
    provider.reply("A pict", Finish("length"))
    with harness(**route, max_tokens=99, reasoning_effort="high") as sdk:
        session = sdk.start_session()
        first, second = session.run("I am Ann."), session.run([image])
        assert session.get_working_directory() == str(tmp_path)
        assert (
            session.set_working_directory("dsh") == session.get_working_directory() == str(tmp_path / "dsh")
        )
    assert (first.final_response, first.finish_reason) == ("Hello, Ann.", "completed")
    assert (second.final_response, second.finish_reason) == ("A pict", "max-tokens")
    request = provider.requests[-1]
    assert (request.path, request.model) == ("/v1/messages", "deepseek-v4-flash")
    assert (request.body["max_tokens"], request.body["output_config"]) == (99, {"effort": "high"})

    with harness(**route) as sdk:
        sdk.resume_session(session.id).run("Who am I?")
    assert provider.requests[-1].texts("assistant") == ["Hello, Ann.", "A pict"]
    assert image["data"].encode() in provider.requests[-1].raw


def test_a_patch_declares_the_provider_and_subagents_show_their_lineage(harness, provider, tmp_path):
    (patch := tmp_path / "route.yml").write_text(PATCH)
    provider.reply(dispatch("COUNT"), when="Delegate.")
    provider.reply("three", when="COUNT")
    provider.respond = lambda request: "It said three." if "three" in request.prompt else "Waiting."
    variables = {"MODEL_URL": provider.url, "MODEL_KEY": "sk-from-a-variable"}
    with harness(variables, patches=(str(patch),), provider="gw", model="small") as sdk:
        result = sdk.run("Delegate.")
    assert result.final_response == "It said three."
    assert provider.requests[0].headers["authorization"] == "Bearer sk-from-a-variable"
    started, finished = (each.payload for each in result.notifications if each.method.startswith("subagent."))
    child = started["childSessionId"]
    assert started["parentSessionId"] == finished["parentSessionId"] == result.session_id
    assert (finished["childSessionId"], finished["status"]) == (child, "ok")
    assert finished["lastAssistantMessage"] == [{"type": "text", "text": "three"}]
    of_child = [each.payload for each in result.notifications if each.payload.get("sessionId") == child]
    assert [each["status"] for each in of_child if "status" in each] == ["running", "idle"]
    assert "COUNT" in str(of_child)
