"""The client's own exceptions."""

from typing import cast

from turngate.protocol.errors import ErrorKind, TurngateError
from turngate.protocol.views import Turn


class ToolError(Exception):
    """Raise it in a tool to give the model this message as an error. The session's user sees it too."""


class TurnError(TurngateError):
    """A turn was accepted, but the caller did not get its whole answer. `turn` is the turn as it stood."""

    def __init__(self, detail: str, turn: Turn) -> None:
        super().__init__("unavailable", detail)
        # Sending the input again would start a second turn, so this must not look like an outage.
        self.kind, self.status, self.retryable = cast(ErrorKind, "turn_failed"), 500, False
        self.turn = turn
