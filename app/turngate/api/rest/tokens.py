"""Making and revoking tokens."""

import asyncio
import time
from typing import Annotated

from fastapi import Query, Request

from turngate.access.caller import SIGN_IN_LINK
from turngate.access.policy import Action
from turngate.api import request_models
from turngate.api.context import running_gateway
from turngate.api.rest.common import Authorized
from turngate.api.routing import Router
from turngate.protocol import views
from turngate.protocol.attributes import check_attributes
from turngate.protocol.errors import TurngateError
from turngate.settings import Settings

router = Router("Operation")


@router.route("POST", "/v1/tokens", Action.OPERATE, status=201)
async def mint_token(context: Authorized, body: request_models.MintToken) -> views.Token:
    """A token for a user's browser or app. With `sessionId` it is good for that session alone."""
    gateway = context.gateway
    if body.session_id is not None and await gateway.registry.owner(body.session_id) != body.user:
        raise TurngateError("invalid_request", "sessionId: that session's owner is not this user")
    lifetime = body.expires_in or request_models.TOKEN_LIFETIME
    attributes = check_attributes(body.attributes or {})
    token, expires_at = await gateway.tokens.mint(body.user, body.session_id, lifetime, attributes)
    return views.Token(token, views.encoded_time(expires_at))


@router.route("DELETE", "/v1/tokens", Action.OPERATE, status=204)
async def revoke_tokens(
    context: Authorized, user: Annotated[str, Query(**request_models.USER_RULES)]
) -> None:
    """Revokes this user's minted tokens and JWTs issued so far, and ends the streams that use them."""
    await context.gateway.store.tokens.revoke(user)
    await context.gateway.streams.end_revoked()
    await outwait_revoked_jwts(context.gateway.settings)


async def outwait_revoked_jwts(settings: Settings) -> None:
    if settings.auth.jwks_url:
        # `iat` is in whole seconds, so every JWT issued in this second is refused. Waiting for the next
        # second lets a user who signs in after this reply get one that works.
        await asyncio.sleep(1.01 - time.time() % 1)


@router.route("POST", "/v1/sign-in", Action.OPEN, max_body=1024)
async def sign_in(request: Request, body: request_models.SignIn) -> views.Token:
    """Trades the code in the link that `turngate serve` prints for a token with the operator's rights."""
    gateway = running_gateway(request.scope)
    gateway.sign_in.redeem(body.code)
    token, expires_at = gateway.sign_in.mint(await gateway.tokens.generation(SIGN_IN_LINK))
    return views.Token(token, views.encoded_time(expires_at))


@router.route("DELETE", "/v1/sign-in", Action.OPERATE, status=204)
async def sign_out(context: Authorized) -> None:
    """Revokes every token that a sign-in link has given so far, and ends the streams that use them."""
    await context.gateway.store.tokens.revoke(SIGN_IN_LINK)
    await context.gateway.streams.end_revoked()
