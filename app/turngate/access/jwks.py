"""The application's own JWTs, checked against its published keys."""

import asyncio
import logging
import math
import time

import httpx
import jwt

from turngate.access.caller import MAX_USER_LENGTH, Caller
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import parse

logger = logging.getLogger(__name__)

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
"""Public-key algorithms only, so that a published key can never be used as a shared secret."""
MAX_AGE = 300
"""Seconds for which fetched keys are trusted. A withdrawn key stops working within this time."""
MIN_INTERVAL = 2
"""Seconds between fetches, however many unknown key ids arrive."""
FETCH_TIMEOUT = 5
MAX_BYTES = 1024 * 1024
CLOCK_SKEW = 30
"""How far the issuer's clock may be ahead of ours. Expiry gets no such grace."""


class Jwks:
    def __init__(self, url: str, issuer: str, audience: str) -> None:
        self._url = url
        self._issuer = issuer
        self._audience = audience
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def verify(self, token: str, key_id: str | None, algorithm: str) -> Caller:
        """Raises `jwt.PyJWTError` for a token that is not good, and `unavailable` if we cannot tell."""
        key = self._find(key_id) or await self._refresh_for(key_id)
        claims = jwt.decode(
            token,
            key.key,
            [algorithm],
            {"require": ["sub", "exp", "iss", "aud"], "enforce_minimum_key_length": True},
            issuer=self._issuer,
            audience=self._audience,
            leeway=CLOCK_SKEW,
        )
        user = claims["sub"]
        if not 0 < len(user) <= MAX_USER_LENGTH or not user.isprintable():
            raise jwt.InvalidTokenError("its subject is not a usable name")
        return Caller(user, expires_at=float(claims["exp"]))

    def _find(self, key_id: str | None) -> jwt.PyJWK | None:
        if time.monotonic() - self._fetched_at > MAX_AGE:
            return None
        if key_id is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == key_id), None)

    async def _refresh_for(self, key_id: str | None) -> jwt.PyJWK:
        async with self._fetching:
            if time.monotonic() - self._tried_at >= MIN_INTERVAL:
                try:
                    self._keys = await self._fetch()
                    self._fetched_at = self._tried_at = time.monotonic()
                except (httpx.HTTPError, TimeoutError, TurngateError, jwt.PyJWTError, ValueError) as error:
                    self._tried_at = time.monotonic()
                    logger.warning("the JWKS could not be fetched: %s", type(error).__name__)
        if key := self._find(key_id):
            return key
        if self._fetched_at < self._tried_at:
            raise TurngateError(
                "unavailable", "the signing keys could not be fetched", retry_after=MIN_INTERVAL
            )
        raise jwt.InvalidTokenError("its signing key is not published")

    async def _fetch(self) -> list[jwt.PyJWK]:
        body = bytearray()
        async with (
            asyncio.timeout(FETCH_TIMEOUT),
            httpx.AsyncClient() as client,
            client.stream("GET", self._url) as response,
        ):
            response.raise_for_status()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise ValueError("too large")
        document = parse(bytes(body))
        keys = document.get("keys") if isinstance(document, dict) else None
        if not isinstance(keys, list):
            raise ValueError("not a key set")
        signing = [key for key in keys if isinstance(key, dict) and key.get("use", "sig") == "sig"]
        return [key for key in jwt.PyJWKSet(signing).keys if key.key_type != "oct"] if signing else []
