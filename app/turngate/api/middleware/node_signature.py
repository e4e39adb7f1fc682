"""Recognizes a request that another node of the cluster has signed, and signs the reply to it."""

from collections.abc import Awaitable

from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from turngate.api.context import NODE_REQUEST, find_gateway
from turngate.api.middleware.base import RequestMiddleware
from turngate.api.routing import route_path
from turngate.cluster.node_auth import HEADER


class NodeSignatureMiddleware(RequestMiddleware):
    def handle(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        gateway = find_gateway(scope)
        if not (gateway and gateway.cluster and (signed := Headers(scope=scope).get(HEADER))):
            return self.app(scope, receive, send)
        request = gateway.cluster.auth.verify(signed, scope.get("method", "GET"), route_path(scope))
        if request is None:
            return self.app(scope, receive, send)
        signature = gateway.cluster.auth.reply_signature(signed)

        async def send_signed(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (HEADER.encode(), signature.encode())]
            await send(message)
            if message["type"] == "websocket.accept":
                await send({"type": "websocket.send", "text": signature})

        # Headers that the signature does not cover are dropped.
        signed_scope = {**scope, NODE_REQUEST: request, "headers": Headers(request.headers).raw}
        return self.app(signed_scope, receive, send_signed)
