"""Providers' keys in the data folder of a real gateway."""

from tests.drivers.end_to_end.media import files_with
from tests.drivers.end_to_end.standin import standin
from tests.support.waiting import until_none

KEY = "sk-a-key-that-must-not-stay"


async def test_only_a_running_jan_has_a_key_in_a_file(start_gateway, provider):
    providers = {"main": {"base_url": provider.url, "api_key": KEY}}
    runtimes = {"own": {}, "jan": standin()}
    gateway = start_gateway({"model": "main/scripted", "providers": providers, "runtimes": runtimes})
    await gateway.turn((await gateway.create())["id"], "hello")
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
    folder = gateway.data_dir / "runtimes"
    jans = [folder / "jan/home/.jan/config.toml"]
    assert files_with(gateway.data_dir, KEY) == jans

    gateway.kill()
    await until_none(lambda: files_with(gateway.data_dir, KEY))

    # The first release wrote this file for every runtime and owner, and never removed it.
    for name in "own/home/.jan/config.toml", "renamed/owners/1f/home/.jan/.config.toml.draft":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'api_key = "{KEY}"')
    gateway.start()
    assert files_with(gateway.data_dir, KEY) == jans
    gateway.stop()
    assert files_with(gateway.data_dir, KEY) == []
