"""What runs the turns of an RPC server: the built-in agent loop, or an agent that `turngate.agent` hosts."""

from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec

from turngate.protocol.conversation.parts import Content
from turngate.protocol.events import CancelReason
from turngate.protocol.turn_options import TurnOptions
from turngate.runtime.agent.loop import Inbox
from turngate.runtime.agent.session import AgentSession, RuntimeContext
from turngate.runtime.agent.turn import TurnListener


class EngineTurn(Protocol):
    """`AgentTurn` documents each member."""

    ended: bool
    inbox: Inbox

    def start(self, content: Content) -> None: ...

    def resume(self, step: int) -> None: ...

    def interrupt(self, reason: CancelReason) -> None: ...

    def abort(self, error: str) -> None: ...


NewTurn = Callable[[RuntimeContext, AgentSession, TurnListener, TurnOptions], EngineTurn]


class Engine(msgspec.Struct, frozen=True):
    new_turn: NewTurn
    capabilities: Mapping[str, bool]
    """What the handshake adds to Jan's. The server refuses a request that needs one which is false."""
