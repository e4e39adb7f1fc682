"""The application's own JWTs, checked against its published keys."""

import asyncio
import logging
import math
import time
from typing import Any, NamedTuple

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
MIN_INTERVAL = 1
"""Seconds between fetches, however many unknown key ids arrive."""
FETCH_TIMEOUT = 5
MAX_BYTES = 1024 * 1024
CLOCK_SKEW = 30
"""How far the issuer's clock may be ahead of ours. Expiry gets no such grace."""
LONGEST_LIFETIME = 366 * 86400
"""An `exp` further off than this counts as this far."""


class _Key(NamedTuple):
    id: str | None
    algorithm: str | None
    """The only one that it may be used with, if the set says."""
    public: Any


class Jwks:
    def __init__(self, url: str, issuer: str, audience: str) -> None:
        self._url = url
        self._issuer = issuer
        self._audience = audience
        self._keys: list[_Key] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()
        self._tls = httpx.create_ssl_context()  # slow to make, and strangers can cause a fetch

    async def verify(self, token: str, key_id: str | None, algorithm: str) -> Caller:
        """Raises `jwt.PyJWTError` for a token that is not good, and `unavailable` if we cannot tell."""
        key = self._find(key_id) or await self._refresh_for(key_id)
        claims = jwt.decode(
            token,
            key.public,
            [key.algorithm or algorithm],
            {"require": ["sub", "exp", "iss", "aud"], "enforce_minimum_key_length": True},
            issuer=self._issuer,
            audience=self._audience,
            leeway=CLOCK_SKEW,
        )
        user = claims["sub"]
        if not 0 < len(user) <= MAX_USER_LENGTH or not user.isprintable():
            raise jwt.InvalidTokenError("its subject is not a usable name")
        expires_at = min(float(claims["exp"]), time.time() + LONGEST_LIFETIME)
        return Caller(user, expires_at=expires_at, issued_at=float(claims.get("iat", 0)))

    def _find(self, key_id: str | None) -> _Key | None:
        if time.monotonic() - self._fetched_at > MAX_AGE:
            return None
        if key_id is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.id == key_id), None)

    async def _refresh_for(self, key_id: str | None) -> _Key:
        """Waits for the next fetch, which all who are waiting share, so a new key works at once."""
        asked_at = time.monotonic()
        async with self._fetching:
            if self._tried_at < asked_at:
                await asyncio.sleep(max(0, self._tried_at + MIN_INTERVAL - time.monotonic()))
                try:
                    self._keys = await self._fetch()
                    self._fetched_at = self._tried_at = time.monotonic()
                except (httpx.HTTPError, TimeoutError, TurngateError, ValueError) as error:
                    self._tried_at = time.monotonic()
                    cause = str(error) or type(error).__name__
                    logger.warning("the keys at auth.jwks_url could not be fetched: %s", cause)
        if key := self._find(key_id):
            return key
        if self._fetched_at < self._tried_at:
            raise TurngateError(
                "unavailable", "the signing keys could not be fetched", retry_after=MIN_INTERVAL
            )
        raise jwt.InvalidTokenError("its signing key is not published")

    async def _fetch(self) -> list[_Key]:
        body = bytearray()
        async with (
            asyncio.timeout(FETCH_TIMEOUT),
            httpx.AsyncClient(verify=self._tls) as client,
            client.stream("GET", self._url) as response,
        ):
            if not response.is_success:
                raise ValueError(f"the answer is HTTP {response.status_code}")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise ValueError(f"the answer is over {MAX_BYTES} bytes")
        document = parse(bytes(body))
        entries = document.get("keys") if isinstance(document, dict) else None
        if not isinstance(entries, list):
            raise ValueError("the answer is not a key set")
        return [key for entry in entries if (key := _public_signing_key(entry))]


def _public_signing_key(entry: Any) -> _Key | None:
    """Anything else in a set is passed over. A secret that has been published proves nothing."""
    if not isinstance(entry, dict) or entry.get("use", "sig") != "sig" or "d" in entry or "k" in entry:
        return None
    if entry.get("alg") not in (None, *ALGORITHMS):
        return None
    try:
        return _Key(entry.get("kid"), entry.get("alg"), jwt.PyJWK(entry).key)
    except (jwt.PyJWTError, TypeError, ValueError):
        return None
