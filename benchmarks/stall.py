"""`python -m benchmarks.stall`: what a stalled tab costs in memory, and a long conversation on disk.

It exits with 1 if a target is missed.
"""

import asyncio
import hashlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import psutil
import uvloop

from tests.support.gateway import Gateway, provider_config
from tests.support.provider import Bulk, Provider

MB = 1_000_000
EVENT_BYTES = 200 * MB
MEMORY_TARGET = 64 * MB
ANSWER = Bulk(count=20_000, size=64)
SHORT, LONG = 100, 1000
LINEAR_WITHIN = 1.25
"""How much more a turn may take on disk in the long conversation than in the short one."""
SAMPLE_INTERVAL = 0.02
TIME_LIMIT = 1800


class Reader:
    """What one tab has read, over any number of connections."""

    def __init__(self) -> None:
        self.seq = self.size = 0
        self.digest = hashlib.sha256()

    async def read_to(self, connection: Any, seq: int) -> None:
        while self.seq < seq:
            message = await connection.recv(decode=False)
            value = json.loads(message)
            for frame in value if isinstance(value, list) else [value]:
                if frame["method"] != "session/attached":
                    self.seq = frame["params"]["seq"]
                    self.digest.update(repr(frame).encode())
            self.size += len(message)


class PeakMemory:
    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._before = self._process.memory_info().rss
        self.growth = 0

    async def watch(self) -> None:
        while True:
            self.growth = max(self.growth, self._process.memory_info().rss - self._before)
            await asyncio.sleep(SAMPLE_INTERVAL)


async def stall(gateway: Any) -> bool:
    session_id = (await gateway.create())["id"]
    path, reader, laggard = f"/v1/sessions/{session_id}", Reader(), Reader()
    async with (
        gateway.connect(session_id, after=0, batch=1) as reading,
        gateway.connect(session_id, after=0, batch=1) as stalled,
    ):
        stalled.transport.pause_reading()
        memory = PeakMemory(gateway.process.pid)
        watching = asyncio.create_task(memory.watch())
        while reader.size < EVENT_BYTES:
            turn = await gateway.turn(session_id, "go on", wait=False)
            await reader.read_to(reading, reader.seq + ANSWER.count)
            await gateway.ended(session_id, turn["turnId"])
            await gateway.ok("POST", f"{path}/reset")  # the log stays, and the model's requests stay small
            await reader.read_to(reading, (await gateway.get(path))["seq"])
        print(f"One tab read {reader.size / MB:.0f} MB in {reader.seq} events while the other read nothing.")
        print(f"  The gateway grew by at most {memory.growth / MB:.1f} MB.")
        stalled.transport.resume_reading()
        await laggard.read_to(stalled, reader.seq // 2)
        stalled.transport.abort()
    async with gateway.connect(session_id, after=laggard.seq, batch=1) as rejoined:
        await laggard.read_to(rejoined, reader.seq)
    watching.cancel()
    same = laggard.digest.digest() == reader.digest.digest()
    print(
        f"The stalled tab read half, rejoined for the rest, and got {'the same' if same else 'OTHER'} events."
    )
    print(f"  The gateway grew by at most {memory.growth / MB:.1f} MB (target: under {MEMORY_TARGET // MB}).")
    return same and memory.growth < MEMORY_TARGET


async def store_growth(gateway: Any) -> bool:
    def stored() -> int:
        gateway.stop()
        size = sum(file.stat().st_size for file in gateway.data_dir.rglob("*") if file.is_file())
        gateway.start()
        return size

    session_id = (await gateway.create())["id"]
    empty, played, per_turn = stored(), 0, []
    for turns in (SHORT, LONG):
        for number in range(played, turns):
            turn = await gateway.turn(session_id, f"turn {number:04} " + "of twenty words " * 6)
            if turn["stopReason"] != "completed":
                raise RuntimeError(f"a turn failed: {turn['error']}")
        played, size = turns, stored() - empty
        per_turn.append(size / turns)
        print(
            f"After {turns} turns the data folder has grown by {size / MB:.2f} MB: {size // turns} B a turn."
        )
    return per_turn[1] <= per_turn[0] * LINEAR_WITHIN


async def main(folder: Path) -> bool:
    async with asyncio.timeout(TIME_LIMIT):
        with Provider(lambda _: ANSWER, record=False) as provider:
            # The worst case for memory: the stalled tab is never dropped.
            config = provider_config(provider) | {"limits": {"stall_timeout": TIME_LIMIT}}
            with Gateway(folder / "stall", config) as gateway:
                bounded = await stall(gateway)
        with Gateway(folder / "growth") as gateway:
            return await store_growth(gateway) and bounded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="turngate-stall-") as name:
        passed = uvloop.run(main(Path(name)))
    print("PASSED" if passed else "FAILED")
    sys.exit(not passed)
