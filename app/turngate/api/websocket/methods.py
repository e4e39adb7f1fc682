"""The requests that a WebSocket takes: each one's action, params and effect."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turngate.access.policy import Action
from turngate.api import request_models
from turngate.api.context import RequestContext
from turngate.api.rest.turns import accept_turn, answer_tool, read_turn
from turngate.api.streaming.stream import Stream
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.utils.clock import iso

Result = views.View | JsonObject
DeferredResult = Callable[[], Awaitable[Result]]
"""A result that waits for a turn to end. The socket takes other requests meanwhile."""


class _Claim(request_models.Claim):
    request_id: request_models.Key


class _Release(request_models.Body):
    request_id: request_models.Key
    claim_key: request_models.Key


class _PageTools(request_models.SetTools):
    tab_id: request_models.Key


class _ToolAnswer(request_models.ToolAnswer):
    request_id: request_models.Key


class _PermissionAnswer(request_models.PermissionAnswer):
    request_id: request_models.Key


class _Refresh(request_models.Body):
    token: str


@dataclass(slots=True, eq=False)
class SocketClient:
    """One socket's side of a session. It is also what holds that socket's claims, and its page."""

    context: RequestContext
    stream: Stream
    claim_keys: dict[str, str] = field(default_factory=dict)

    async def start_turn(self, params: request_models.StartTurn) -> Result | DeferredResult:
        turn = await accept_turn(self.context, params, socket=self)
        if params.wait:
            return lambda: read_turn(self.context, turn.turn_id, once_ended=True)
        return turn

    async def steer(self, params: request_models.Steer) -> None:
        await self.context.session.steer(self.context.caller, params.input, key=params.idempotency_key)

    async def interrupt(self, params: request_models.Interrupt) -> DeferredResult:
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
        await answer_tool(self.context, params.request_id, params, key)
        self.claim_keys.pop(params.request_id, None)

    async def decide(self, params: _PermissionAnswer) -> None:
        await self.context.session.decide({params.request_id: params.answer()}, self)

    async def set_model(self, params: request_models.SetModel) -> Result:
        return await self.context.session.set_model(self.context.caller, params.model)

    async def get_tools(self, params: request_models.Body) -> Result:
        return await self.context.session.tools()

    async def set_tools(self, params: request_models.SetTools) -> Result:
        return await self.context.session.set_tools(self.context.caller, params.tools)

    async def set_page_tools(self, params: _PageTools) -> Result:
        return await self.context.session.set_page_tools(
            self.context.caller, self, params.tab_id, params.tools
        )

    async def leave_page(self, params: request_models.Body) -> None:
        self.context.session.expect_page()

    async def reset(self, params: request_models.Body) -> Result:
        return await self.context.session.reset()

    async def truncate(self, params: request_models.Truncate) -> None:
        await self.context.session.truncate(params.before_turn_id)

    async def refresh(self, params: _Refresh) -> JsonObject:
        old = self.context.caller
        new = await self.context.gateway.authenticator.authenticate(params.token.strip())
        if (new.user, new.session_id) != (old.user, old.session_id):
            raise TurngateError("forbidden", "token: it must be for the same user and scope")
        self.context.caller = new
        self.context.gateway.streams.set_caller(self.stream, new)
        return {} if new.expires_at is None else {"expiresAt": iso(new.expires_at)}

    async def ping(self, params: request_models.Body) -> None:
        pass


class Method(NamedTuple):
    action: Action
    params: type[request_models.Body]
    run: Callable[[SocketClient, Any], Awaitable[Result | DeferredResult | None]]


METHODS = {
    "turn/start": Method(Action.TAKE_PART, request_models.StartTurn, SocketClient.start_turn),
    "turn/steer": Method(Action.TAKE_PART, request_models.Steer, SocketClient.steer),
    "turn/interrupt": Method(Action.TAKE_PART, request_models.Interrupt, SocketClient.interrupt),
    "tool/claim": Method(Action.TAKE_PART, _Claim, SocketClient.claim),
    "tool/release": Method(Action.TAKE_PART, _Release, SocketClient.release),
    "tool/respond": Method(Action.TAKE_PART, _ToolAnswer, SocketClient.respond),
    "permission/respond": Method(Action.TAKE_PART, _PermissionAnswer, SocketClient.decide),
    "session/model/set": Method(Action.MANAGE, request_models.SetModel, SocketClient.set_model),
    "session/tools/get": Method(Action.READ, request_models.Body, SocketClient.get_tools),
    "session/tools/set": Method(Action.TAKE_PART, request_models.SetTools, SocketClient.set_tools),
    "page/tools/set": Method(Action.TAKE_PART, _PageTools, SocketClient.set_page_tools),
    "page/leave": Method(Action.TAKE_PART, request_models.Body, SocketClient.leave_page),
    "session/reset": Method(Action.TAKE_PART, request_models.Body, SocketClient.reset),
    "session/truncate": Method(Action.TAKE_PART, request_models.Truncate, SocketClient.truncate),
    "auth/refresh": Method(Action.READ, _Refresh, SocketClient.refresh),
    "ping": Method(Action.READ, request_models.Body, SocketClient.ping),
}
