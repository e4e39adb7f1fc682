"""The application's own JWTs, checked against its published keys."""

import asyncio
import contextlib
import logging
import math
import ssl
import time
from typing import Any, NamedTuple

import httpx
import jwt

from turngate.access.caller import MAX_USER_LENGTH, Caller
from turngate.access.tokens import JWKS_ALGORITHMS
from turngate.protocol.attributes import check_attributes
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, parse
from turngate.protocol.utils.proxies import is_loopback, proxy_for
from turngate.settings import Auth

logger = logging.getLogger(__name__)

MAX_AGE = 300
"""Seconds for which fetched keys are trusted. A withdrawn key stops working within this time."""
MIN_INTERVAL = 1
"""Seconds between fetches, however many unknown key ids arrive."""
FETCH_TIMEOUT = 5
MAX_REDIRECTS = 5
MAX_BYTES = 1024 * 1024
CLOCK_SKEW = 30
"""How far the issuer's clock may be ahead of ours. Expiry gets no such grace."""
LONGEST_LIFETIME = 366 * 86400
"""An `exp` further off than this counts as this far."""
_DECODER = jwt.PyJWT({"enforce_minimum_key_length": True})
"""PyJWT 2.11 ignores this option when it is given to `decode`."""
_WRONG_KEY = (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError, TypeError)


class JwksError(Exception):
    """Why the keys could not be fetched."""


class _Key(NamedTuple):
    id: str | None
    algorithm: str | None
    """The only one that it may be used with, if the set says."""
    public: Any


class Jwks:
    def __init__(self, url: str, auth: Auth) -> None:
        self._url = url
        self._auth = auth
        self._keys: list[_Key] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()
        self._tls = httpx.create_ssl_context()  # slow to make, and strangers can cause a fetch

    async def verify(self, token: str, key_id: str | None, algorithm: str) -> Caller:
        """Raises `jwt.PyJWTError` for a token that is not good, and `unavailable` if we cannot tell."""
        *others, last = self._find(key_id) or await self._refresh_for(key_id)
        for key in others:
            with contextlib.suppress(*_WRONG_KEY):
                return self._verify_with(key, token, algorithm)
        return self._verify_with(last, token, algorithm)

    def _verify_with(self, key: _Key, token: str, algorithm: str) -> Caller:
        auth, by_aud = self._auth, self._auth.audience_claim == "aud"
        required = ["sub", "exp", "iss", auth.audience_claim]
        claims = _DECODER.decode(
            token,
            key.public,
            [key.algorithm or algorithm],
            {"require": required, "verify_aud": by_aud},
            issuer=auth.issuer,
            audience=auth.audience,
            leeway=CLOCK_SKEW,
        )
        if not by_aud and claims[auth.audience_claim] != auth.audience:
            raise jwt.InvalidAudienceError(f"its {auth.audience_claim} is not auth.audience")
        user = claims["sub"]
        if not 0 < len(user) <= MAX_USER_LENGTH or not user.isprintable():
            raise jwt.InvalidTokenError("its subject is not a usable name")
        expires_at = min(float(claims["exp"]), time.time() + LONGEST_LIFETIME)
        return Caller(
            user,
            expires_at=expires_at,
            issued_at=float(claims.get("iat", 0)),
            attributes=_attributes(claims, auth.attribute_claims),
        )

    def _find(self, key_id: str | None) -> list[_Key]:
        """Several keys may share an id, and a token that names none may be from any key."""
        if time.monotonic() - self._fetched_at > MAX_AGE:
            return []
        return [key for key in self._keys if key_id in (None, key.id)]

    async def _refresh_for(self, key_id: str | None) -> list[_Key]:
        """Waits for the next fetch, which all who are waiting share, so a new key works at once."""
        asked_at = time.monotonic()
        async with self._fetching:
            if self._tried_at < asked_at:
                await asyncio.sleep(max(0, self._tried_at + MIN_INTERVAL - time.monotonic()))
                try:
                    self._keys = await fetch_keys(self._url, self._tls)
                    self._fetched_at = self._tried_at = time.monotonic()
                except JwksError as error:
                    self._tried_at = time.monotonic()
                    logger.warning("the keys at auth.jwks_url could not be fetched: %s", error)
        if keys := self._find(key_id):
            return keys
        if self._fetched_at < self._tried_at:
            raise TurngateError(
                "unavailable", "the signing keys could not be fetched", retry_after=MIN_INTERVAL
            )
        raise jwt.InvalidTokenError("its signing key is not published")


def _attributes(claims: JsonObject, names: list[str]) -> tuple[tuple[str, str], ...]:
    """A claim that is absent, null or empty gives no attribute. Dots in a name also reach into objects."""
    found = {}
    for name in names:
        value: Any = claims
        for key in [name] if name in claims else name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value not in (None, ""):
            found[name] = str(value) if type(value) is int else value
    try:
        return tuple(check_attributes(found).items())
    except TurngateError as error:
        raise TurngateError(
            "unauthenticated", f"a claim of the token is not usable: {error.detail}"
        ) from None


async def fetch_keys(url: str, tls: ssl.SSLContext) -> list[_Key]:
    """The usable keys of the set at `url`. Raises `JwksError`."""
    try:
        async with asyncio.timeout(FETCH_TIMEOUT):
            document = parse(await _download(httpx.URL(url), tls))
    except TimeoutError:
        raise JwksError(f"no answer in {FETCH_TIMEOUT} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise JwksError(str(error) or type(error).__name__) from None
    except TurngateError:
        document = None
    entries = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise JwksError("the answer is not a key set; the address is the issuer's jwks_uri")
    return [key for entry in entries if (key := _public_signing_key(entry))]


async def _download(url: httpx.URL, tls: ssl.SSLContext) -> bytes:
    """Follows redirects by hand, because each address needs its own proxy and must be as safe as the last."""
    for _ in range(MAX_REDIRECTS + 1):
        async with (
            httpx.AsyncClient(verify=tls, proxy=proxy_for(str(url)), trust_env=False) as client,
            client.stream("GET", url) as response,
        ):
            if response.is_success:
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise JwksError(f"the answer is over {MAX_BYTES} bytes")
                return bytes(body)
        if response.next_request is None:
            raise JwksError(f"the answer is HTTP {response.status_code}")
        target = response.next_request.url
        if target.scheme != "https" and not (url.scheme == "http" and is_loopback(target.host)):
            raise JwksError("it redirects to an address without https://, where the keys could be swapped")
        url = target
    raise JwksError(f"it redirects more than {MAX_REDIRECTS} times")


def _public_signing_key(entry: Any) -> _Key | None:
    """Anything else in a set is passed over. A secret that has been published proves nothing."""
    if not isinstance(entry, dict) or entry.get("use", "sig") != "sig" or "d" in entry or "k" in entry:
        return None
    if entry.get("alg") not in (None, *JWKS_ALGORITHMS):
        return None
    try:
        return _Key(entry.get("kid"), entry.get("alg"), jwt.PyJWK(entry).key)
    except (jwt.PyJWTError, TypeError, ValueError):
        return None
