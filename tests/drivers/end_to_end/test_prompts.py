"""A changed prompt reaches a session that is already loaded in a process, on every runtime."""

import sys

import pytest

from tests.drivers.end_to_end.subject import every_runtime, recap_of
from tests.support.gateway import Gateway

DATE_FROM_FILE = """
import pathlib, runpy, turngate.sessions.presets as presets
presets.utc_date = lambda now: pathlib.Path("date").read_text()
runpy.run_module("turngate", run_name="__main__")
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = every_runtime(model_server)
    config["agents"]["dated"] = {"prompt_template": "Today is {{date}}."}
    command = [sys.executable, "-c", DATE_FROM_FILE]
    with Gateway(tmp_path_factory.mktemp("gateway"), config, command=command) as gateway:
        yield gateway


async def test_a_new_date_costs_no_history_and_a_new_prompt_is_used(subject, gateway, provider):
    (gateway.folder / "date").write_text("2031-04-09")
    if await subject.lacks("systemPrompt", agent="dated"):
        return
    session_id = await subject.create(agent="dated")
    await subject.say(session_id, "one")
    assert "Today is 2031-04-09." in provider.requests[-1].system

    (gateway.folder / "date").write_text("2031-04-10")
    await subject.say(session_id, "two")
    request, restorable = provider.requests[-1], subject.can("history") or subject.can("resume")
    assert "2031-04-10" in (request.system if restorable else request.prompt)
    assert request.texts("user")[0] == "one"
    assert "recap" not in await subject.restorations(session_id)

    await gateway.ok("PATCH", f"/v1/sessions/{session_id}", {"systemPrompt": "Be brief."})
    await subject.say(session_id, "three")
    request = provider.requests[-1]
    assert ("Be brief." in request.system, "Today is" in request.system) == (True, False)
    assert request.texts("user")[0] == "one" if restorable else "user: one" in recap_of(request)
