"""The requests that a WebSocket takes: each one's action, params and effect."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turngate.access.policy import Action
from turngate.api import request_models as models
from turngate.api.context import RequestContext
from turngate.api.rest import sessions, turns
from turngate.api.routing import Endpoint
from turngate.api.streaming.stream import Stream
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.utils.clock import iso

Result = views.View | JsonObject
DeferredResult = Callable[[], Awaitable[Result]]
"""A result that waits for a turn to end. The socket takes other requests meanwhile."""


class _Claim(models.Claim):
    request_id: models.Key


class _Release(models.Body):
    request_id: models.Key
    claim_key: models.Key


class _PageTools(models.SetTools):
    tab_id: models.Key


class _ToolAnswer(models.ToolAnswer):
    request_id: models.Key


class _PermissionAnswer(models.PermissionAnswer):
    request_id: models.Key


class _Refresh(models.Body):
    token: str


@dataclass(slots=True, eq=False)
class SocketClient:
    """Runs one socket's methods. To the session, this object is the holder of its claims and page tools."""

    context: RequestContext
    stream: Stream
    claim_keys: dict[str, str] = field(default_factory=dict)

    async def start_turn(self, params: models.StartTurn) -> Result | DeferredResult:
        turn = await turns.accept_turn(self.context, params, socket=self)
        if params.wait:
            return lambda: turns.read_turn(self.context, turn.turn_id, once_ended=True)
        return turn

    async def interrupt(self, params: models.Interrupt) -> DeferredResult:
        turn_id = await self.context.session.interrupt(params.turn_id)

        async def ended() -> JsonObject:
            await self.context.session.ended(turn_id)
            return {}

        return ended

    async def claim(self, params: _Claim) -> None:
        session = self.context.session
        await session.claim(
            self.context.caller, params.request_id, params.claim_key, self, params.approval or False
        )
        still_open = {call.request_id for call in session.open_calls()}
        self.claim_keys = {request: key for request, key in self.claim_keys.items() if request in still_open}
        self.claim_keys[params.request_id] = params.claim_key

    async def release(self, params: _Release) -> None:
        await self.context.session.release_claim(self.context.caller, params.request_id, params.claim_key)

    async def respond(self, params: _ToolAnswer) -> None:
        key = params.claim_key or self.claim_keys.get(params.request_id)
        await turns.answer_tool(self.context, params.request_id, params, key)
        self.claim_keys.pop(params.request_id, None)

    async def decide(self, params: _PermissionAnswer) -> None:
        await self.context.session.decide({params.request_id: params.answer()}, self)

    async def get_tools(self, params: models.Body) -> Result:
        return await self.context.session.tools()

    async def set_page_tools(self, params: _PageTools) -> Result:
        return await self.context.session.set_page_tools(
            self.context.caller, self, params.tab_id, params.tools
        )

    async def leave_page(self, params: models.Body) -> None:
        self.context.session.expect_page()

    async def refresh(self, params: _Refresh) -> JsonObject:
        old = self.context.caller
        new = await self.context.gateway.authenticator.authenticate(params.token.strip())
        if (new.user, new.session_id) != (old.user, old.session_id):
            raise TurngateError("forbidden", "token: it must be for the same user and scope")
        self.context.caller = new
        self.context.gateway.streams.set_caller(self.stream, new)
        return {} if new.expires_at is None else {"expiresAt": iso(new.expires_at)}

    async def ping(self, params: models.Body) -> None:
        pass


MethodRunner = Callable[[SocketClient, Any], Awaitable[Result | DeferredResult | None]]


class Method(NamedTuple):
    action: Action
    params: type[models.Body]
    run: MethodRunner


def _as_in_rest(endpoint: Endpoint) -> MethodRunner:
    """For a method that does just what a REST route does. Its params are that route's body."""
    return lambda client, params: endpoint(client.context, params)


METHODS = {
    "turn/start": Method(Action.TAKE_PART, models.StartTurn, SocketClient.start_turn),
    "turn/steer": Method(Action.TAKE_PART, models.Steer, _as_in_rest(turns.steer_turn)),
    "turn/interrupt": Method(Action.TAKE_PART, models.Interrupt, SocketClient.interrupt),
    "tool/claim": Method(Action.TAKE_PART, _Claim, SocketClient.claim),
    "tool/release": Method(Action.TAKE_PART, _Release, SocketClient.release),
    "tool/respond": Method(Action.TAKE_PART, _ToolAnswer, SocketClient.respond),
    "permission/respond": Method(Action.TAKE_PART, _PermissionAnswer, SocketClient.decide),
    "session/model/set": Method(Action.MANAGE, models.SetModel, _as_in_rest(sessions.set_model)),
    "session/tools/get": Method(Action.READ, models.Body, SocketClient.get_tools),
    "session/tools/set": Method(Action.TAKE_PART, models.SetTools, _as_in_rest(sessions.set_tools)),
    "page/tools/set": Method(Action.TAKE_PART, _PageTools, SocketClient.set_page_tools),
    "page/leave": Method(Action.TAKE_PART, models.Body, SocketClient.leave_page),
    "session/reset": Method(Action.TAKE_PART, models.Body, _as_in_rest(sessions.reset_session)),
    "session/truncate": Method(Action.TAKE_PART, models.Truncate, _as_in_rest(sessions.truncate_session)),
    "auth/refresh": Method(Action.READ, _Refresh, SocketClient.refresh),
    "ping": Method(Action.READ, models.Body, SocketClient.ping),
}
