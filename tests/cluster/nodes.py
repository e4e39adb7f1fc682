"""Gateways that share a real PostgreSQL."""

import asyncio
from contextlib import ExitStack

from tests.support.gateway import KEY, Gateway
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE

LEASE = 5
CLICK = {"name": "click"}
LOOKUP = {"name": "lookup", "executor": "server"}
NO_WARM_PROCESS = {"default": {"min_processes": 0}}
"""The `runtimes` of a node that seldom or never needs a runtime process, and starts faster without one."""


class Nodes(ExitStack):
    gateway_class = Gateway

    def __init__(self, folder, postgres, database_url=None):
        super().__init__()
        self.folder = folder
        self.postgres = postgres
        self.database_url = database_url or postgres.new_database()
        self._count = 0

    def start(self, limits=None, *, prelude=None, env=None, host="127.0.0.1", mounted_at="", **config):
        port = free_port()
        config = {
            "database_url": self.database_url,
            "node_url": f"http://{host}:{port}{mounted_at}",
            "auth": {"api_keys": [KEY]},
            "limits": {"lease": LEASE, **(limits or {})},
            **config,
        }
        self._count += 1
        folder = self.folder / f"node-{self._count}"
        return self.enter_context(self.gateway_class(folder, config, port=port, prelude=prelude, env=env))

    def end_lease(self, node):
        """Spare the test the wait for a dead node's lease to run out."""
        self.sql(f"UPDATE turngate.nodes SET lease = '0' WHERE url = '{node.config['node_url']}'")

    def holder(self, session_id):
        """The `node_url` of the node that the database names for the session, or ''."""
        node = f"SELECT node FROM turngate.sessions WHERE id = '{session_id}'"
        return self.sql(f"SELECT url FROM turngate.nodes WHERE id = ({node})")

    def sql(self, statement):
        return self.postgres.sql(self.database_url, statement)


async def waiting_turn(node, tool=CLICK, **session):
    """A new session on that node whose turn waits on the tool: the session's id, and the request."""
    session_id = (await node.create(tools=[tool], **session))["id"]
    await node.turn(session_id, f"/call {tool['name']} {{}}", wait=False)
    (request,) = await node.pending(session_id)
    return session_id, request


def answer_path(session_id, request):
    return f"/v1/sessions/{session_id}/tool-requests/{request['requestId']}"


async def assert_whole(node, session_id, shown):
    """The log has no gap or repeat, and begins with exactly what a client was shown."""
    stored = await node.events(session_id)
    assert [frame["params"]["seq"] for frame in stored] == list(range(1, len(stored) + 1))
    assert shown
    assert stored[: len(shown)] == shown
    return stored


async def rest_of(events):
    """Read an event stream to its end."""
    async with asyncio.timeout(PATIENCE):
        return [event async for event in events]
