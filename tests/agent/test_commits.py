"""What a hosted agent has its gateway store before it goes on. The test stands in for the gateway."""

import sys
from importlib.util import find_spec

from tests.support.needs import need
from tests.support.stdio import Runtime

AGENT = """
from pathlib import Path
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

agent = Agent(TestModel(custom_output_text="Yes."))

@agent.output_validator
def check(output):
    Path("checked").touch()
    return output
"""


async def test_an_answer_is_stored_before_it_is_checked_so_that_no_crash_repeats_the_check(tmp_path):
    need(bool(find_spec("pydantic_ai")), "run scripts/setup frameworks")
    (tmp_path / "mine.py").write_text(AGENT)
    async with Runtime([sys.executable, "-m", "turngate.agent", "mine:agent"], home=tmp_path) as runtime:
        await runtime.handshake(capabilities={"history": True})
        turn = await runtime.start_turn(
            await runtime.start_session(), "Well?", options={"identity": {"id": "s"}}
        )
        for said in ("", "Yes."):
            commit = await turn.event("commit_request")
            assert (turn.text, (tmp_path / "checked").exists()) == (said, False)
            assert ("no_resume" in turn.tags) == bool(said)
            await runtime.call("tool/respond", requestId=commit["request_id"], content="")
        assert (await turn.completed())["stopReason"] == "completed"
    assert (tmp_path / "checked").exists()
