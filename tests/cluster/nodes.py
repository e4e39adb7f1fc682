"""Gateways that share a real PostgreSQL."""

import socket
from contextlib import ExitStack

from tests.support.gateway import KEY, Gateway

LEASE = 4
CLICK = {"name": "click"}
LOOKUP = {"name": "lookup", "executor": "server"}


class Nodes(ExitStack):
    def __init__(self, folder, postgres):
        super().__init__()
        self.folder = folder
        self.postgres = postgres
        self.database_url = postgres.new_database()
        self._count = 0

    def start(self, limits=None, **config):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        config = {
            "database_url": self.database_url,
            "node_url": f"http://127.0.0.1:{port}",
            "auth": {"api_keys": [KEY]},
            "limits": {"lease": LEASE, **(limits or {})},
            **config,
        }
        self._count += 1
        return self.enter_context(Gateway(self.folder / f"node-{self._count}", config, port=port))

    def holder(self, session_id):
        """The `node_url` of the node that the database names for the session, or ''."""
        query = f"SELECT url FROM turngate.nodes n JOIN turngate.sessions s ON n.id = node AND s.id = '{session_id}'"
        return self.postgres.sql(self.database_url, query)


async def waiting_turn(node, tool=CLICK, **session):
    """A new session on that node whose turn waits on the tool: the session's id, and the request."""
    session_id = (await node.create(tools=[tool], **session))["id"]
    await node.turn(session_id, f"/call {tool['name']} {{}}", wait=False)
    (request,) = await node.pending(session_id)
    return session_id, request


def answer_path(session_id, request):
    return f"/v1/sessions/{session_id}/tool-requests/{request['requestId']}"


def seqs(frames):
    return [frame["params"]["seq"] for frame in frames]
