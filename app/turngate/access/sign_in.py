"""Signing the console in from a link, so that the operator key never has to enter a browser."""

import hmac
import math
import secrets
import time

import jwt

from turngate.access.caller import Caller
from turngate.access.keys import KEY_FILE
from turngate.access.tokens import ALGORITHM
from turngate.protocol.errors import TurngateError

CODE_LIFETIME = 3600
TOKEN_LIFETIME = 12 * 3600
KEY_ID = "console"
"""The `kid` that tells the console's tokens from those minted for users."""


class ConsoleSignIn:
    def __init__(self, secret: bytes, operator_keys: list[str]) -> None:
        # The operator keys are part of the signing key, so changing them signs every console out.
        self._key = hmac.digest(secret, "\n".join([KEY_ID, *sorted(operator_keys)]).encode(), "sha256")
        self._code = b""
        self._code_expires_at = 0.0

    def new_code(self) -> str:
        """A code that works once, on this node. It replaces any earlier one."""
        code = secrets.token_urlsafe(24)
        self._code, self._code_expires_at = code.encode(), time.time() + CODE_LIFETIME
        return code

    def redeem(self, code: str) -> None:
        """Use the code up, or raise `unauthenticated`."""
        if time.time() >= self._code_expires_at or not hmac.compare_digest(code.encode(), self._code):
            advice = f"restart the gateway for a new one, or use a key from auth.api_keys or {KEY_FILE}"
            raise TurngateError("unauthenticated", f"this sign-in link was used or has expired; {advice}")
        self._code_expires_at = 0.0

    def mint(self, generation: int) -> tuple[str, float]:
        """A token with the operator's rights, and when it expires."""
        expires_at = math.ceil(time.time() + TOKEN_LIFETIME)
        claims = {"exp": expires_at, "gen": generation}
        return jwt.encode(claims, self._key, ALGORITHM, {"kid": KEY_ID}), expires_at

    def verify(self, token: str) -> Caller:
        """Raises `jwt.InvalidTokenError` for one that is not ours or has expired."""
        claims = jwt.decode(token, self._key, [ALGORITHM], {"require": ["exp", "gen"]})
        return Caller(expires_at=claims["exp"], generation=claims["gen"])
