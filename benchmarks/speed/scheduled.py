"""What scheduled turns cost while they wait: a gateway with many of them, beside one with none."""

import asyncio
import statistics
import time
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.speed.figures import Figures, cpu_seconds
from benchmarks.speed.relays import gateway_with
from tests.support.gateway import Gateway
from turngate.protocol.clock import iso
from turngate.protocol.ids import new_id
from turngate.store.base import Batch
from turngate.store.sqlite.store import SqliteStore

STARTS = 3
_DAY = 86400
_MIB = 1024 * 1024


async def scheduled(turns: int, seconds: float) -> Figures:
    """Each turn is in a session of its own. The two gateways idle during the same `seconds`."""
    async with gateway_with({}) as empty, gateway_with({}) as full:
        session_id = await full.create(await full.token("user"))
        body = {"input": "Ask whether the parcel came.", "origin": "app", "runAt": iso(time.time() + _DAY)}
        await full.call("POST", f"/v1/sessions/{session_id}/turns", body)
        full.gateway.stop()
        copy_id = await _copy_session(full.gateway.data_dir, session_id, turns - 1)

        figures: Figures = {}
        gateways = {"none": empty.gateway, "many": full.gateway}
        starts = [{name: _restart(gateway) for name, gateway in gateways.items()} for _ in range(STARTS)]
        before = {name: cpu_seconds(_process(gateway)) for name, gateway in gateways.items()}
        await asyncio.sleep(seconds)
        for name, gateway in gateways.items():
            process = _process(gateway)
            figures[f"{name}: start-up CPU ms"] = statistics.median(each[name] for each in starts) * 1e3
            figures[f"{name}: idle % of a core"] = (cpu_seconds(process) - before[name]) / seconds * 100
            figures[f"{name}: MiB"] = process.memory_info().rss / _MIB
        if not (await full.gateway.get(f"/v1/sessions/{copy_id}"))["scheduledTurns"]:
            raise RuntimeError("a copied session has no scheduled turn")
        return figures


def _process(gateway: Gateway) -> psutil.Process:
    assert gateway.process
    return psutil.Process(gateway.process.pid)


def _restart(gateway: Gateway) -> float:
    """The CPU seconds that it takes until it serves."""
    gateway.stop()
    gateway.start()
    return cpu_seconds(_process(gateway))


async def _copy_session(data_dir: Path, session_id: str, copies: int) -> str:
    """Write straight to the store, which is far quicker than the API. Returns the last copy's id."""
    store = SqliteStore(data_dir, synchronous=False)
    await store.open()
    try:
        sessions, copy_id = store.sessions, session_id
        snapshot = await sessions.snapshot(session_id, ())
        assert snapshot
        frames = await sessions.read(session_id, 0, snapshot.seq, _MIB)
        records = dict(await sessions.scan(session_id, "", limit=100))
        for _ in range(copies):
            copy_id = new_id("ses")
            log = [frame.replace(session_id.encode(), copy_id.encode()) for frame in frames]
            summary = replace(snapshot.summary, id=copy_id)
            await sessions.create(Batch(copy_id, 1, 1, log, records=records, summary=summary), None)
            await sessions.release(copy_id, 1)
        return copy_id
    finally:
        await store.close()
