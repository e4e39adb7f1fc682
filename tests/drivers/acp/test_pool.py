"""A process serves one session. The pool keeps a spare warm, and evicts and revives within its caps."""

from tests.drivers.acp.rig import Work, configuration, scripted
from tests.support.provider import Gate
from tests.support.waiting import until


async def test_spares_eviction_and_revival(start_gateway, provider):
    gateway = start_gateway(configuration(provider, {"code": scripted(min_processes=1, max_processes=2)}))

    async def processes():
        found = (await gateway.get("/v1/runtimes"))["runtimes"][0]["processes"]
        assert len(found) <= 2
        return {it["pid"]: it["sessions"] for it in found if it["state"] == "ready"}

    async def settled(*sessions):
        async def reached():
            return sorted((found := await processes()).values()) == list(sessions) and found

        return await until(reached)

    ann, bob, cy = [await Work.create(gateway, provider, "code", user) for user in ("ann", "bob", "cy")]
    (warm,) = await settled(0)
    await ann.shell("echo ann > mine; echo ann > /tmp/mine; echo ann > ~/mine")
    found = await settled(0, 1)
    assert found[warm] == 1
    assert "ann" not in await bob.shell("cat mine /tmp/mine ~/*; echo bob > mine")
    assert (await settled(1, 1)).keys() == found.keys()

    # Ann's has been idle longest. While both places run a turn, she waits.
    held = [
        await work.start("Hold.", [gate := Gate(), "held"]) and (await gate.reached(), gate)[1]
        for work in (cy, bob)
    ]
    assert warm not in await settled(1, 1)
    waiting = await ann.start("Back.")
    assert (await ann.ok("GET"))["status"] == "queued"
    held[0].open()
    assert (await ann.ended(waiting))["stopReason"] == "completed"
    held[1].open()
    assert await ann.shell("cat mine ~/mine") == "ann\nann\n"
    assert (await ann.restorations(), await bob.restorations()) == (["exact"], [])

    await ann.ok("DELETE")
    await settled(0, 1)
    conversations = gateway.data_dir / "runtimes" / "code" / "conversations"
    gateway.kill()
    gateway.start()
    assert len(list(conversations.iterdir())) == 3  # Bob's, Cy's and the new spare's.
    assert gateway.stop() == 0
    assert len(list(conversations.iterdir())) == 2
