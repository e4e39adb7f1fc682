"""`python -m benchmarks.chaos.broken WHAT serve …`: a gateway with one guarantee broken on purpose."""

import sys
from unittest.mock import patch

from turngate.cli import main
from turngate.protocol.jsonio import JsonObject
from turngate.rpc import process
from turngate.sessions.log.feed import Subscription
from turngate.sessions.machine.calls import Calls
from turngate.sessions.machine.records import Answer, Call
from turngate.tools.mcp.connection import Connection

_catch_up = Subscription._catch_up
_call = Connection.call


def _grant_every_claim(self: Calls, request_id: str, key: str | None, operator: bool) -> Call:
    return self._pending(request_id, "tool")


async def _replay_from_one_too_late(self: Subscription) -> list[bytes]:
    frames = await _catch_up(self)
    return frames[1:] or frames


def _ignore_the_edit(self: Calls, call: Call, args: bytes) -> None:
    pass


async def _send_twice(self: Connection, name: str, arguments: JsonObject) -> Answer:
    await _call(self, name, arguments)
    return await _call(self, name, arguments)


BREAKS = {
    "edits": (Calls, "_edit", _ignore_the_edit),
    "mcp": (Connection, "call", _send_twice),
    "claims": (Calls, "_tool_request", _grant_every_claim),
    "replay": (Subscription, "_catch_up", _replay_from_one_too_late),
    "watchdog": (process, "_WATCHDOG", "sleep 600"),
}

if __name__ == "__main__":
    with patch.object(*BREAKS[sys.argv.pop(1)]):
        main()
