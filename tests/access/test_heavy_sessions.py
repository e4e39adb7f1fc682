"""Small requests about a session that holds a great deal."""

import asyncio
import re
from pathlib import Path

import pytest

from turngate.protocol.limits import MAX_MESSAGE_BYTES

MEBIBYTE = 2**20


def peak_memory(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status")
    if not status.exists():
        pytest.skip("needs Linux's /proc")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024


@pytest.fixture
async def waiting(gateway, token):
    """A session whose turn waits on a tool, and its path."""
    session_id = (await gateway.create(token=token, tools=[{"name": "click"}]))["id"]
    await gateway.turn(session_id, "/call click {}", token=token, wait=False)
    await gateway.pending(session_id)
    yield session_id, f"/v1/sessions/{session_id}"
    await gateway.ok("DELETE", f"/v1/sessions/{session_id}")


async def test_a_users_simultaneous_reads_do_not_each_hold_a_copy(gateway, token, waiting):
    _, path = waiting
    readers, size = 40, 2 * MEBIBYTE
    await gateway.ok("POST", f"{path}/steer", {"input": "x" * size}, token=token)
    turn = f"{path}/turns/{(await gateway.get(path))['activeTurnId']}"
    await gateway.get(turn, token=token)
    before = peak_memory(gateway)
    await asyncio.gather(*(gateway.get(turn, token=token) for _ in range(readers)))
    assert peak_memory(gateway) - before < readers * size / 2


async def test_queued_inputs_past_a_pages_size_are_cut_to_their_first_words(gateway, token, waiting):
    session_id, path = waiting
    large = "word " * (MAX_MESSAGE_BYTES // 8)
    for text in (large, [{"type": "text", "text": large}], "short"):
        await gateway.turn(session_id, text, token=token, wait=False, ifBusy="queue")
    whole, cut, short = (await gateway.get(f"{path}/messages", token=token))["queued"]
    assert (len(cut["input"]), cut["input"][:9], cut["truncated"]) == (1000, "word word", True)
    assert (whole["input"] == large, short["input"]) == (True, "short")
    assert "truncated" not in whole | short
