"""Ways to break one of a gateway's guarantees on purpose."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.chaos.disk import note_syncs
from turngate.cluster.peers import PeerExchange
from turngate.protocol.errors import Closing
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Answer
from turngate.protocol.turn_options import CutPoint
from turngate.rpc import process
from turngate.sessions.log.feed import Subscription
from turngate.sessions.log.resumption import cut_point
from turngate.sessions.machine.records import Call
from turngate.sessions.machine.tools.calls import Calls
from turngate.sessions.runtime import client as runtime_client
from turngate.store.base import Batch, StoreError
from turngate.store.postgres.sessions import PostgresSessions
from turngate.store.sqlite.store import SqliteStore
from turngate.tools.mcp.connection import McpConnection

_catch_up = Subscription._catch_up
_call = McpConnection.call
_commit = PostgresSessions.commit
_abort = PeerExchange.abort


def _grant_every_claim(self: Calls, request_id: str, key: str | None, operator: bool) -> Call:
    return self._pending(request_id, "tool")


async def _replay_from_one_too_late(self: Subscription) -> list[bytes]:
    frames = await _catch_up(self)
    return frames[1:] or frames


def _ignore_the_edit(self: Calls, call: Call, args: bytes) -> None:
    pass


async def _send_twice(self: McpConnection, name: str, arguments: JsonObject) -> Answer:
    await _call(self, name, arguments)
    return await _call(self, name, arguments)


async def _forget_the_text(*arguments: Any) -> CutPoint:
    cut = await cut_point(*arguments)
    return replace(cut, text=cut.text and "")


async def _forget_the_subagents(*arguments: Any) -> CutPoint:
    return replace(await cut_point(*arguments), subagents=[])


def _never_sync(self: SqliteStore, batch: Batch) -> bool:
    return False


def _take_silence_for_deletion(self: PeerExchange, code: Closing, reason: str, final: bool = False) -> None:
    _abort(self, Closing.NOT_FOUND if final else code, reason, final=final)


async def _take_silence_for_a_commit(self: PostgresSessions, batches: Sequence[Batch]) -> set[str]:
    try:
        return await asyncio.wait_for(_commit(self, batches), 0.5)
    except (TimeoutError, StoreError):
        return set()


BREAKS = {
    "resume": (runtime_client, "cut_point", _forget_the_text),
    "subagents": (runtime_client, "cut_point", _forget_the_subagents),
    "sync": (SqliteStore, "needs_sync", _never_sync),
    "partition": (PeerExchange, "abort", _take_silence_for_deletion),
    "isolate": (PostgresSessions, "commit", _take_silence_for_a_commit),
    "edits": (Calls, "_edit", _ignore_the_edit),
    "mcp": (McpConnection, "call", _send_twice),
    "claims": (Calls, "_tool_request", _grant_every_claim),
    "replay": (Subscription, "_catch_up", _replay_from_one_too_late),
    "watchdog": (process, "_WATCHDOG", "sleep 600"),
}


def prepare_gateway(data_dir: Path, broken: str | None) -> None:
    """Each gateway's process calls this first."""
    note_syncs(data_dir)
    if broken:
        setattr(*BREAKS[broken])
