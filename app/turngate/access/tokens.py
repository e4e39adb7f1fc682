"""Tokens that the gateway mints for users: signed, short-lived, and revoked a user at a time."""

import hmac
import math
import time

import jwt

from turngate.access.caller import Caller
from turngate.protocol.attributes import Attributes
from turngate.protocol.errors import TurngateError
from turngate.store.base import Revocation
from turngate.store.interfaces import Store

MAX_TOKEN_LENGTH = 16 * 1024
ALGORITHM = "HS256"
JWKS_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
"""For an application's JWTs. Public-key algorithms only, so that a published key is never a shared secret."""
_ISSUER = "turngate"


def check_expiry(caller: Caller) -> None:
    if caller.expires_at is not None and caller.expires_at <= time.time():
        raise TurngateError("unauthenticated", "the token has expired")


def check_not_revoked(caller: Caller, revocations: dict[str, Revocation]) -> None:
    revoked = revocations.get(caller.revocation_name)
    if revoked is None:
        return
    if caller.generation is not None and caller.generation < revoked.generation:
        raise TurngateError("unauthenticated", "the token was revoked")
    if caller.issued_at is not None and revoked.at and caller.issued_at <= revoked.at:
        reason = "" if caller.issued_at else ", or may have been: this user's JWTs need an `iat` claim"
        raise TurngateError("unauthenticated", f"the token was revoked{reason}")


class Tokens:
    def __init__(self, store: Store, secret: bytes) -> None:
        self._store = store
        self._key = hmac.digest(secret, b"tokens", "sha256")

    async def mint(
        self, user: str, session_id: str | None, lifetime: float, attributes: Attributes
    ) -> tuple[str, float]:
        """A token, and when it expires."""
        generation = await self.generation(user)
        expires_at = math.ceil(time.time() + lifetime)
        claims = {"iss": _ISSUER, "sub": user, "sid": session_id, "gen": generation, "exp": expires_at}
        token = jwt.encode({**claims, "attr": attributes} if attributes else claims, self._key, ALGORITHM)
        if len(token) > MAX_TOKEN_LENGTH:
            raise TurngateError("too_large", f"attributes: the token would be over {MAX_TOKEN_LENGTH} bytes")
        return token, expires_at

    async def generation(self, name: str) -> int:
        """How often the tokens of that name have been revoked."""
        revoked = (await self._store.tokens.revocations([name])).get(name)
        if revoked is None:
            return 0
        # If a power cut took this revocation back, a token of its generation would outlive the next one.
        await self._store.sync()
        return revoked.generation

    def verify(self, token: str) -> Caller:
        """Raises `jwt.InvalidTokenError` for one that is not ours or has expired."""
        options: jwt.types.Options = {"require": ["sub", "exp", "gen"]}
        claims = jwt.decode(token, self._key, [ALGORITHM], options, issuer=_ISSUER)
        attributes = tuple(claims.get("attr", {}).items())
        return Caller(claims["sub"], claims["sid"], claims["exp"], claims["gen"], attributes=attributes)

    async def check_current(self, caller: Caller) -> None:
        """Raises `unauthenticated` if the caller's token, of any kind, has expired or was revoked."""
        check_expiry(caller)
        if caller.issued_at and caller.issued_at < self._store.restored_at // 1_000_000:
            # The store no longer knows of the revocations that followed its backup.
            raise TurngateError("unauthenticated", "the token was issued before the store was restored")
        if caller.revocable:
            check_not_revoked(caller, await self._store.tokens.revocations([caller.revocation_name]))
