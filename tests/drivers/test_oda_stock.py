"""Oda without the plugin: the real one, ours, and one with only three methods. Tests share each process."""

import asyncio

import pytest
import pytest_asyncio

from tests.drivers.end_to_end.media import files_with, image_files, image_part, png
from tests.drivers.end_to_end.oda import (
    MODEL,
    OURS,
    THREE_METHODS,
    RecordingSink,
    complete,
    oda_driver,
    oda_program,
    open_session,
    running,
)
from tests.support import shared_provider
from tests.support.provider import Gate, Reasoning, Text
from turngate.protocol.errors import TurngateError
from turngate.protocol.tools import Tool

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("shared_oda_cache")]
model_server, provider = shared_provider.model_server, shared_provider.provider


@pytest.fixture(scope="module", params=["real", "ours", "basic"])
def driver(request, tmp_path_factory, model_server):
    command = {"ours": OURS, "basic": THREE_METHODS}.get(request.param) or [oda_program()]
    return oda_driver(tmp_path_factory.mktemp("oda"), model_server, command=command)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def runtime(driver):
    async with running(driver) as runtime:
        yield runtime


async def test_it_sends_whole_messages_steers_and_picks_a_model_per_session(runtime, provider):
    gate = Gate()
    provider.reply(Reasoning("h", "m"), Text("one ", "two "), gate)
    provider.reply("three")
    small, large = await asyncio.gather(open_session(runtime), open_session(runtime, "claude/opus"))
    sink = RecordingSink(small, "count")
    await gate.reached()
    small.steer("go on")
    gate.open()
    assert await sink.ending() == "completed"
    await complete(large, "hello")
    assert sink.tags == ["step", "reasoning", "token", "turn_usage", "step", "token", "turn_usage", "done"]
    assert sink.text == "one two three"
    assert [(request.model, request.tools) for request in provider.requests] == [
        ("small", []),
        ("small", []),
        ("opus", []),
    ]


async def test_it_refuses_what_it_cannot_do(runtime):
    session = await open_session(runtime)
    for kind, attempt in [
        ("unsupported", lambda: open_session(runtime, tools=[Tool("clock")])),
        ("unsupported", lambda: open_session(runtime, system_prompt="Be kind.")),
        ("unsupported", lambda: open_session(runtime, subagents=True)),
        ("unsupported", lambda: session.set_tools([Tool("clock")])),
        ("unsupported", lambda: session.set_model(MODEL)),
        ("unknown_model", lambda: open_session(runtime, "main/never-listed")),
    ]:
        with pytest.raises(TurngateError) as refusal:
            await attempt()
        assert refusal.value.kind == kind


async def test_it_gives_up_a_turn_without_mixing_it_into_the_next(runtime, provider):
    gate = Gate()
    provider.reply(gate, "given up")
    provider.reply("wanted")
    session = await open_session(runtime)
    sink = RecordingSink(session, "first")
    await gate.reached()
    await session.close()
    again = await open_session(runtime, resume=session.resume)
    following = RecordingSink(again, "second")
    gate.open()
    assert (await following.ending(), following.text) == ("completed", "wanted")
    assert (again.resumed, sink.text) == (True, "")


@pytest.mark.parametrize("then", ["answered", "stopped"])
async def test_it_leaves_nothing_of_a_session_erased_in_mid_turn(driver, runtime, provider, then):
    """This comes last, because it stops the shared process."""
    gate, folder = Gate(), driver.settings.data_dir
    provider.reply(gate, "secret-answer", when="secret-prompt")
    session = await open_session(runtime)
    RecordingSink(session, [{"type": "text", "text": "secret-prompt"}, image_part(png(1))])
    await gate.reached()
    await session.close()
    await driver.erase(session.resume)
    if then == "answered":
        gate.open()
        await runtime.until_idle(session.resume)
        await complete(await open_session(runtime), "a bystander")
    else:
        await runtime.stop()
    assert files_with(folder, "secret-") == list(folder.rglob(f"{session.resume}*")) == []
    assert image_files(folder) == set()
