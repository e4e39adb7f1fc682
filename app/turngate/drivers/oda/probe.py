"""Finding out which tools Oda really offers a model. Its patches fail open, so they prove nothing."""

from collections.abc import Collection

from turngate.drivers.oda.connection import Listener, OdaConnection
from turngate.protocol.errors import StartupError
from turngate.protocol.jsonio import JsonObject


def foreign_tools(event: JsonObject, expected: Collection[str]) -> list[str]:
    """The unexpected tools in a `request/header` event, which Oda sends before it asks the model."""
    return [tool["name"] for tool in event["data"]["header"].get("tools", ()) if tool["name"] not in expected]


class _Probe(Listener):
    def __init__(self) -> None:
        self.offered: list[str] | None = None

    def notified(self, agent: str, method: str, params: JsonObject) -> None:
        if method == "session.event" and params["event"]["type"] == "request/header":
            self.offered = foreign_tools(params["event"], ())


async def verify_lockdown(link: OdaConnection, plugin: bool) -> None:
    """Run one turn, on the route that reaches no model, and raise `StartupError` if it has any tool."""
    probe, token = _Probe(), link.files.create()
    session = {"sessionId": token}
    link.attach(token, probe)
    link.peer.keep_pinging(False)  # it loads its modules now, which may keep it from answering a ping
    try:
        await link.peer.handshake(
            "session/prompt", {**session, "contentBlocks": [{"type": "text", "text": "."}]}
        )
        await link.peer.handshake("session/wait", session)
        if plugin:
            await link.peer.request("turngate/close", session)
    finally:
        link.detach(token)
        await link.files.erase(token)
    if probe.offered is None:
        raise StartupError("it did not report which tools it offers the model, so it may not be safe")
    if probe.offered:
        raise StartupError(
            f"it offers the model tools of its own ({', '.join(probe.offered)}), which every user could run; "
            "take them out of the profile that `command` names"
        )
