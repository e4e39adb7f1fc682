"""What a gateway makes of the data folder that it finds."""

import sqlite3
from contextlib import closing

from tests.support.gateway import Gateway
from tests.support.waiting import PATIENCE


def refusal(folder, data_dir):
    """The one line with which a gateway on this data folder exits."""
    gateway = Gateway(folder)
    gateway.data_dir = data_dir
    gateway.launch()
    try:
        assert gateway.process.wait(PATIENCE) != 0
    finally:
        gateway.kill()
    (line,) = gateway.log.splitlines()
    return line


async def test_a_second_gateway_is_refused_and_the_first_goes_on(gateway, chat, tmp_path):
    turn_id, gate = await chat.hold()
    line = refusal(tmp_path, gateway.data_dir)
    assert f"another gateway is using {gateway.data_dir}" in line
    gate.open()
    assert (await chat.ended(turn_id))["stopReason"] == "completed"


async def test_a_newer_format_is_refused_and_left_as_it_is(start_gateway, tmp_path):
    gateway = start_gateway()
    gateway.stop()
    path = gateway.data_dir / "store.db"
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    line = refusal(tmp_path, gateway.data_dir)
    assert "format 999" in line and "upgrade Turngate" in line
    assert path.read_bytes() == before


async def test_sessions_whose_model_or_runtime_is_no_longer_configured(own_chat, new_chat, provider):
    chat = await own_chat(config={"runtimes": {"kept": {}, "dropped": {"min_processes": 0}}})
    gateway, stranded = chat.gateway, await new_chat(chat.gateway, runtime="dropped")
    await chat.say("earlier")
    request = await stranded.ask("click")
    gateway.stop()
    del gateway.config["runtimes"]["dropped"]
    gateway.config |= {"model": "new/scripted", "providers": {"new": gateway.config["providers"]["main"]}}
    gateway.start()

    turn = await chat.say("hi")
    assert (turn["stopReason"], "main" in turn["error"]) == ("error", True)
    await chat.call("session/model/set", model="new/scripted")
    assert (await chat.say("again"))["stopReason"] == "completed"
    assert provider.requests[-1].texts("user")[0] == "earlier"

    assert "dropped" in (await stranded.ended(request["turnId"]))["error"]
    assert (await stranded.messages())[0]["content"] == "use click"
    await stranded.delete()
