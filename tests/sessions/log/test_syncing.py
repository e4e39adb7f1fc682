"""What waits for the disk, and what does not. The gateway's syncs stop for as long as a file exists."""

import asyncio
import sys
from contextlib import asynccontextmanager

import pytest

from tests.support.chat import configuration
from tests.support.gateway import Gateway
from tests.support.provider import Gate
from tests.support.waiting import until

SLOW_DISK = """
import os, time

def fdatasync(file, really=os.fdatasync):
    while os.path.exists({hold!r}):
        open({waiting!r}, "a").close()
        time.sleep(0.005)
    really(file)

os.fdatasync = fdatasync
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems sync by another call")


class SlowDiskGateway(Gateway):
    def __init__(self, folder, config):
        self._hold, self._waiting = folder / "hold", folder / "waiting"
        program = SLOW_DISK.format(hold=str(self._hold), waiting=str(self._waiting))
        super().__init__(folder, config, prelude=program)

    @asynccontextmanager
    async def syncs_held(self):
        """Gives a function that waits until a sync has begun."""
        self._waiting.unlink(missing_ok=True)
        self._hold.touch()
        try:
            yield lambda: until(self._waiting.exists)
        finally:
            self._hold.unlink()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    with SlowDiskGateway(tmp_path_factory.mktemp("gateway"), configuration(model_server)) as gateway:
        yield gateway


async def paused_stream(chat, provider):
    """A tab in the middle of an answer, and the gate that lets one more word through."""
    tab, gate = await chat.tab(), Gate()
    provider.respond = lambda request: ["one ", gate, "two ", Gate()]
    await chat.start("go")
    await until(lambda: tab.text == "one ")
    return tab, gate


@pytest.mark.parametrize("what", ["claim", "answer", "turn", "create", "fork", "delete", "revoke"])
async def test_a_reply_and_its_events_wait_for_the_sync_while_other_sessions_stream(
    gateway, chat, new_chat, provider, what
):
    named = {"requestId": (await chat.ask("click"))["requestId"]} if what in ("claim", "answer") else {}
    tab = await chat.tab()
    other_tab, gate = await paused_stream(other := await new_chat(gateway), provider)
    act = {
        "claim": lambda: chat.call("tool/claim", **named, claimKey="k"),
        "answer": lambda: chat.call("tool/respond", **named, content="clicked"),
        "turn": lambda: chat.start("hello"),
        "create": gateway.create,
        "fork": lambda: chat.call("session/fork"),
        "delete": chat.delete,
        "revoke": lambda: gateway.request("DELETE", "/v1/tokens?user=ann"),
    }[what]
    async with gateway.syncs_held() as sync_began:
        reply = asyncio.create_task(act())
        await sync_began()
        gate.open()
        await until(lambda: other_tab.text == "one two ")
        assert (await other.get())["id"] == other.id
        assert (reply.done(), tab.events) == (False, [])
    await reply


async def test_no_token_is_made_from_a_revocation_that_is_not_on_the_disk(gateway):
    async with gateway.syncs_held() as sync_began:
        revoking = asyncio.create_task(gateway.ok("DELETE", "/v1/tokens?user=bob"))
        await sync_began()
        minting = asyncio.create_task(gateway.token("bob"))
        for _ in range(3):
            await gateway.token("never revoked")
        assert not minting.done()
    await revoking
    await gateway.get("/v1/sessions", token=await minting)


async def test_with_synchronous_commits_deltas_wait_too_but_the_event_loop_does_not(
    tmp_path, new_chat, provider
):
    with SlowDiskGateway(tmp_path, configuration(provider) | {"synchronous_commits": True}) as gateway:
        tab, gate = await paused_stream(await new_chat(gateway), provider)
        async with gateway.syncs_held() as sync_began:
            gate.open()
            await sync_began()
            assert (await gateway.request("GET", "/healthz")).status_code == 200
            assert tab.text == "one "
        await until(lambda: tab.text == "one two ")
        gateway.kill()
