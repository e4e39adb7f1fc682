"""From a bearer token to a caller."""

import hashlib
import hmac

import jwt

from turngate.access import jwks, tokens
from turngate.access.caller import OPERATOR, Caller
from turngate.access.keys import is_keyless, operator_keys
from turngate.protocol.errors import TurngateError
from turngate.settings import Settings

MAX_TOKEN_LENGTH = 16 * 1024


class Authenticator:
    def __init__(self, settings: Settings, minted: tokens.Tokens) -> None:
        auth = settings.auth
        self.keyless = is_keyless(settings)
        self._keys = [_fingerprint(key) for key in operator_keys(settings)]
        self._minted = minted
        self._jwks = auth.jwks_url and jwks.Jwks(auth.jwks_url, auth.issuer or "", auth.audience or "")

    async def authenticate(self, token: str | None, *, local: bool = False) -> Caller:
        """`local` says that the request came straight from this machine, through no proxy."""
        if not token:
            if self.keyless and local:
                return OPERATOR
            advice = "; without a key, only direct calls from this machine are served" * self.keyless
            raise TurngateError("unauthenticated", f"send a key or token as 'Authorization: Bearer'{advice}")
        fingerprint = _fingerprint(token)
        if any(hmac.compare_digest(fingerprint, key) for key in self._keys):
            return OPERATOR
        try:
            caller = await self._verify(token)
        except jwt.ExpiredSignatureError:
            raise TurngateError("unauthenticated", "the token has expired") from None
        except (jwt.InvalidAudienceError, jwt.InvalidIssuerError, jwt.MissingRequiredClaimError) as error:
            raise TurngateError("unauthenticated", f"the token is not valid here: {error}") from None
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError, RecursionError):
            raise TurngateError("unauthenticated", "the key or token is not valid") from None
        tokens.check_expiry(caller)
        return caller

    async def _verify(self, token: str) -> Caller:
        if len(token) > MAX_TOKEN_LENGTH:
            raise jwt.InvalidTokenError
        header = jwt.get_unverified_header(token)
        if self._jwks and header.get("alg") in jwks.ALGORITHMS:
            return await self._jwks.verify(token, header.get("kid"), header["alg"])
        return await self._minted.verify(token)


def _fingerprint(key: str) -> bytes:
    return hashlib.sha256(key.encode("utf-8", "replace")).digest()
