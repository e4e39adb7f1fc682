"""What is known about one request. The middleware fills it in, and the endpoint reads it."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from starlette.types import Scope

from turngate.access.caller import Caller
from turngate.access.policy import Action, authorize
from turngate.api.routing import Route
from turngate.cluster.node_auth import NodeRequest
from turngate.gateway import Gateway
from turngate.protocol.errors import TurngateError
from turngate.sessions.session import Session

# The keys of these in a request's scope.
ROUTE = "turngate.route"
NODE_REQUEST = "turngate.node_request"
CONTEXT = "turngate.context"


@dataclass(slots=True)
class RequestContext:
    """A request whose caller may use its route. One to an open route has no context."""

    gateway: Gateway
    caller: Caller
    route: Route
    session_id: str | None
    from_node: NodeRequest | None
    """Set if another node forwarded the request, which it has then authenticated and counted."""
    body: bytes = b""
    opened_session: Session | None = None

    @property
    def session(self) -> Session:
        assert self.opened_session is not None, "this route's path names no session"
        return self.opened_session

    def authorize(self, action: Action) -> None:
        authorize(self.caller, action, self.gateway.settings.runtimes.get(self.session.config.runtime))

    async def admit(self, action: Action) -> None:
        """Authorize and count one more thing done in the session, such as a WebSocket method."""
        self.authorize(action)
        await self.gateway.admission.wait_for_share(self.caller)
        await self.gateway.resources.quotas.count_request(self.caller)
        if self.gateway.cluster:
            # If this node was frozen, even a refusal could come from a stale copy of the session.
            await self.gateway.maintenance.confirm_lease()
            self.session.check()
        self.session.mark_used()

    def reading(self) -> AbstractAsyncContextManager[None]:
        """Read the store inside the block, and wait for nothing else there."""
        session = self.opened_session
        return self.gateway.admission.reading(self.caller, lambda: session.bytes_read if session else 0)


def find_gateway(scope: Scope) -> Gateway | None:
    """None until the application has started, and after it has stopped."""
    gateway: Gateway | None = scope["app"].state.gateway
    return gateway


def running_gateway(scope: Scope) -> Gateway:
    if gateway := find_gateway(scope):
        return gateway
    advice = "when it is mounted, enter turngate.running(app) in the outer app's lifespan"
    raise TurngateError("unavailable", f"the gateway is not running; {advice}")
