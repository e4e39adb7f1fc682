"""From a bearer token to a caller."""

import hashlib
import hmac

import jwt

from turngate.access import sign_in, tokens
from turngate.access.caller import OPERATOR, Caller
from turngate.access.keys import KEY_FILE
from turngate.protocol.errors import TurngateError
from turngate.settings import Settings


class Authenticator:
    def __init__(
        self, settings: Settings, keys: list[str], minted: tokens.Tokens, console: sign_in.ConsoleSignIn
    ) -> None:
        auth = settings.auth
        self._keyless = auth.keyless
        self._keys = [_fingerprint(key) for key in keys]
        self._console = console
        if auth.keyless:
            self._advice = "without one, only direct calls from this machine are served"
        elif auth.api_keys:
            self._advice = "the operator's keys are in the setting auth.api_keys"
        else:
            self._advice = f"the operator's key is in the file {KEY_FILE} in the gateway's data folder"
        self._minted = minted
        self._jwks = None
        if auth.jwks_url:
            from turngate.access.jwks import Jwks  # Its HTTP client would slow every start-up.

            self._jwks = Jwks(auth.jwks_url, auth)

    async def authenticate(self, token: str | None, *, local: bool = False) -> Caller:
        """`token` is None if none was sent. A `local` request came from this machine, through no proxy."""
        if token is None and self._keyless and local:
            return OPERATOR
        if not token:
            detail = f"send a key or token as 'Authorization: Bearer'; {self._advice}"
            raise TurngateError("unauthenticated", detail)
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
        await self._minted.check_current(caller)
        return caller

    async def _verify(self, token: str) -> Caller:
        if len(token) > tokens.MAX_TOKEN_LENGTH:
            raise jwt.InvalidTokenError
        header = jwt.get_unverified_header(token)
        if self._jwks and header.get("alg") in tokens.JWKS_ALGORITHMS:
            return await self._jwks.verify(token, header.get("kid"), header["alg"])
        if header.get("kid") == sign_in.KEY_ID:
            return self._console.verify(token)
        return self._minted.verify(token)


def _fingerprint(key: str) -> bytes:
    return hashlib.sha256(key.encode("utf-8", "replace")).digest()
