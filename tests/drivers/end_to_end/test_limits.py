"""The gateway's limits hold on each runtime, and the session goes on afterwards."""

import pytest

from tests.drivers.end_to_end.subject import CLICK, click, every_runtime
from tests.support.gateway import Gateway
from tests.support.waiting import until


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server, oda_cache):
    config = every_runtime(model_server)
    config["limits"] |= {"tool_timeout": 0.2, "steps_per_turn": 3, "idle_session": 0.5}
    with Gateway(tmp_path_factory.mktemp("gateway"), config, env=oda_cache) as gateway:
        yield gateway


async def test_a_call_that_times_out_gets_one_result(subject, provider):
    if await subject.lacks("tools", tools=[CLICK]):
        return
    provider.reply(click("a"), click("b"))
    session = await subject.create(tools=[CLICK])
    await subject.say(session, "go")
    assert ["timed out" in result for result in provider.requests[-1].results] == [True, True]
    await subject.say(session, "again")
    assert provider.requests[-1].raw.count(b"timed out") == 2


async def test_a_model_that_never_stops_calling_is_stopped(subject, provider):
    if await subject.lacks("tools", tools=[CLICK]):
        return
    provider.respond = lambda request: None if request.prompt.endswith("enough") else click()
    session = await subject.create(tools=[CLICK])
    turn = await subject.gateway.turn(session, "go")
    assert (turn["stopReason"], "steps_per_turn" in turn["error"]) == ("error", True)
    assert len(provider.requests) in (3, 4)  # the fourth may have left before the stop arrived
    await subject.say(session, "enough")


async def test_an_idle_session_leaves_its_process_only_if_it_can_come_back_whole(subject, provider):
    talker = await subject.create()
    provider.reply("noted-answer")
    await subject.say(talker, "noted-prompt")
    await subject.create()  # younger, and free to leave any runtime
    stays = subject.fidelity("lost process") == "recap"

    async def settled():
        return [process["sessions"] for process in (await subject.listing())["processes"]] == [stays]

    await until(settled)
    await subject.say(talker, "recall")
    assert await subject.restorations(talker) == ([] if stays else ["exact"])
    assert provider.requests[-1].texts("assistant") == ["noted-answer"]
