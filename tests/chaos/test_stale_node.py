"""A node that wakes from a freeze must not answer from what it remembers."""

import json
import signal

from tests.cluster.nodes import Nodes, answer_path, waiting_turn
from tests.support.postgres import Postgres


async def test_a_socket_on_a_thawed_node_is_not_refused_for_a_turn_that_has_ended(tmp_path):
    with Postgres() as postgres, Nodes(tmp_path, postgres) as nodes:
        frozen, survivor = nodes.start(), nodes.start({"lease": 30})
        session_id, request = await waiting_turn(frozen)
        async with frozen.socket(session_id) as socket:
            frozen.process.send_signal(signal.SIGSTOP)
            await survivor.ok(
                "POST", answer_path(session_id, request), {"content": "ok", "claimKey": "k" * 32}
            )
            await survivor.ended(session_id, request["turnId"])
            start = {"jsonrpc": "2.0", "id": 1, "method": "turn/start", "params": {"input": "next"}}
            await socket.connection.send(json.dumps(start))
            frozen.process.send_signal(signal.SIGCONT)
            assert await socket.closed() == 1013
        assert {reply["error"]["data"]["kind"] for reply in socket.replies} <= {"unavailable"}
