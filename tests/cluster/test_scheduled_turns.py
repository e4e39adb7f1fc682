"""Scheduled turns, whichever node holds their session."""

import time

from tests.support.chat import params_of
from tests.support.waiting import until
from turngate.protocol.utils.clock import iso


async def test_each_turn_starts_once_whether_its_node_lives_leaves_or_dies(nodes):
    killed, drained, *survivors = (nodes.start() for _ in range(4))
    sessions = [
        (node, (await node.create())["id"]) for node in (killed, drained, *survivors) for _ in range(2)
    ]
    run_at = iso(time.time() + 2)
    turns = {
        session_id: (await node.turn(session_id, "Remind", wait=False, runAt=run_at))["turnId"]
        for node, session_id in sessions
    }
    killed.kill()
    drained.stop()

    # A request would take the session over, so this watches the ledger, which loads none.
    await until(lambda: nodes.sql("SELECT count(*) FROM turngate.ledger") == str(len(turns)))
    for session_id, turn_id in turns.items():
        events = await survivors[0].events(session_id)
        for method in ("turn/accepted", "turn/started", "turn/completed"):
            assert [event["turnId"] for event in params_of(events, method)] == [turn_id]
    assert nodes.sql("SELECT count(due_at) FROM turngate.sessions") == "0"
