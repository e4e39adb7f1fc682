"""What scheduled turns cost while they wait: a gateway with many of them, beside one with none."""

import asyncio
import statistics
import time
from contextlib import closing
from pathlib import Path

import apsw
import psutil

from benchmarks.speed.figures import Figures, cpu_seconds
from benchmarks.speed.relays import gateway_with
from tests.support.gateway import Gateway
from turngate.protocol.utils.clock import iso
from turngate.store.rows import SUMMARY_COLUMNS
from turngate.store.sqlite.files import DATABASE_FILE

STARTS = 3
_DAY = 86400
_MIB = 1024 * 1024
_COLUMNS = SUMMARY_COLUMNS.removeprefix("id, ") + ", slot"
_COPY_SESSION = f"""
    WITH RECURSIVE copy (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < :copies)
    INSERT INTO sessions (id, {_COLUMNS}) SELECT printf('ses_%032x', n), {_COLUMNS} FROM copy, sessions;
    INSERT INTO log SELECT number, first_seq, last_seq, frames FROM sessions, log WHERE number > session;
    INSERT INTO records SELECT number, key, value FROM sessions, records WHERE number > session"""


async def scheduled(turns: int, seconds: float) -> Figures:
    """Each turn is in a session of its own. The two gateways idle during the same `seconds`."""
    async with gateway_with({}) as empty, gateway_with({}) as full:
        session_id = await full.create(await full.token("user"))
        body = {"input": "Ask whether the parcel came.", "origin": "app", "runAt": iso(time.time() + _DAY)}
        await full.call("POST", f"/v1/sessions/{session_id}/turns", body)
        full.gateway.stop()
        copy_id = _copy_session(full.gateway.data_dir, turns - 1)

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


def _copy_session(data_dir: Path, copies: int) -> str:
    """Copy the only session's rows, which is far quicker than the API. Returns the last copy's id."""
    with closing(apsw.Connection(str(data_dir / DATABASE_FILE))) as sql, sql:
        sql.execute(_COPY_SESSION, {"copies": copies})
        last = sql.execute("SELECT id FROM sessions ORDER BY number DESC LIMIT 1").get
    return str(last)
