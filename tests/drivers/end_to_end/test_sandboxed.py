"""Jan's protocol with `builtins`, in the sandbox. The built-in runtime stands in for Jan."""

import sys
from pathlib import Path

import pytest

import turngate
from tests.drivers.acp.rig import PROVIDER_KEY, Work, configuration
from tests.support.provider import Call, HttpError, Provider

JAN = {
    "kind": "jan",
    "command": [sys.executable, "-m", "turngate", "runtime", "--strict"],
    "mounts": [str(Path(turngate.__file__).parent)],
}


@pytest.mark.parametrize("runtime", [JAN, {"kind": "builtin"}], ids=["jan", "builtin"])
async def test_it_serves_users_and_holds_no_key(start_gateway, tmp_path, runtime):
    with Provider(key=PROVIDER_KEY) as provider:
        runtimes = {"shell": runtime | {"builtins": True, "max_processes": 1}}
        gateway = start_gateway(configuration(provider, runtimes, steps_per_turn=2))
        ann = await Work.create(gateway, provider, "shell", tools=[{"name": "click"}])
        turn_id = await ann.start("Click.", Call("click"), "Clicked.")
        await ann.respond(await ann.pending(), "ok")
        turn = await ann.ended(turn_id)
        assert (turn["text"], turn["stopReason"], turn["usage"]["totalTokens"]) == (
            "Clicked.",
            "completed",
            30,
        )
        assert "a headache" in (await ann.say("Fail.", HttpError(400, "a headache")))["error"]

        (pid,) = await gateway.runtime_pids()
        assert b"--unshare-all" in Path(f"/proc/{pid}/cmdline").read_bytes()
        files = [file for file in (gateway.data_dir / "runtimes").rglob("*") if file.is_file()]
        assert not any(PROVIDER_KEY.encode() in file.read_bytes() for file in files)

        # A shell may leave a link where the next process's settings go.
        (home,) = gateway.data_dir.glob("runtimes/shell/owners/*/home")
        (outside := tmp_path / "outside").mkdir()
        (outside / "config.toml").write_text("not Jan's")
        gateway.stop()
        if (home / ".jan").exists():
            (home / ".jan").rename(home / "old")
        (home / ".jan").symlink_to(outside)
        gateway.start()
        assert (await ann.say("Again.", "Yes."))["text"] == "Yes."
        assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("config.toml", "not Jan's")]

        await gateway.ok("DELETE", "/v1/users/ann")
        assert not home.parent.exists()
