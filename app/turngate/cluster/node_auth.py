"""How nodes authenticate each other: both a request and its reply are signed with the store's secret.

The node that a client reaches authenticates it, and the signed request names the caller. So no key or token
travels between nodes. A signature is good for one request, once, for a short while.
"""

import asyncio
import base64
import hashlib
import hmac
import secrets
import time

import msgspec

from turngate.access.caller import Caller
from turngate.protocol.conversation.uploads import CHUNK_BYTES

HEADER = "x-turngate-node"
"""Holds the signed request, or the signature of an HTTP reply. On a socket, that is the first message."""
LIFETIME = 120
"""Seconds for which a signature is good, and so also how far two nodes' clocks may differ."""
MISDIRECTED = 421
"""A node's status for a forwarded request whose session it does not hold."""
MISDIRECTED_CLOSE_CODE = 4000 + MISDIRECTED


class NodeRequest(msgspec.Struct, frozen=True):
    caller: Caller
    method: str
    path: str
    """Without any prefix."""
    headers: dict[str, str] = {}
    """The client's headers that a route may read. Inside the signed text, they arrive byte for byte."""
    for_listing: bool = False
    """It only asks how a session is listed, which does not count as using the session."""
    content_digest: str = ""

    async def covers(self, query: bytes, body: bytes) -> bool:
        return self.content_digest == await _content_digest(query, body)


class NodeAuth:
    def __init__(self, secret: bytes) -> None:
        self._key = hmac.digest(secret, b"nodes", "sha256")
        self._used: dict[int, set[int]] = {}
        """The nonces of accepted requests that could still be valid, grouped by when they were signed."""

    async def sign(self, request: NodeRequest, query: bytes = b"", body: bytes = b"") -> str:
        request = msgspec.structs.replace(request, content_digest=await _content_digest(query, body))
        text = base64.urlsafe_b64encode(
            msgspec.json.encode((time.time(), secrets.randbits(63), request))
        ).decode()
        return f"{text}.{self._signature('request', text)}"

    def verify(self, signed: str, method: str, path: str) -> NodeRequest | None:
        """The request, if a node has just signed it for this method and path. `covers` checks the rest."""
        text, _, signature = signed.partition(".")
        if not (signed.isascii() and hmac.compare_digest(signature, self._signature("request", text))):
            return None
        made_at, nonce, request = msgspec.json.decode(
            base64.urlsafe_b64decode(text), type=tuple[float, int, NodeRequest]
        )
        fits = abs(time.time() - made_at) <= LIFETIME and (request.method, request.path) == (method, path)
        return request if fits and self._first_use(nonce, made_at) else None

    def reply_signature(self, signed: str) -> str:
        return self._signature("reply", signed)

    def is_reply_signature(self, given: object, signed: str) -> bool:
        return (
            isinstance(given, str)
            and given.isascii()
            and hmac.compare_digest(given, self.reply_signature(signed))
        )

    def _first_use(self, nonce: int, made_at: float) -> bool:
        oldest = (time.time() - LIFETIME) // LIFETIME
        self._used = {period: nonces for period, nonces in self._used.items() if period >= oldest}
        nonces = self._used.setdefault(int(made_at // LIFETIME), set())
        is_new = nonce not in nonces
        nonces.add(nonce)
        return is_new

    def _signature(self, purpose: str, text: str) -> str:
        return hmac.digest(self._key, f"{purpose} {text}".encode(), "sha256").hex()


async def _content_digest(query: bytes, body: bytes) -> str:
    digest = hashlib.sha256(query + b"\n")
    if len(body) > CHUNK_BYTES:
        await asyncio.to_thread(digest.update, body)
    else:
        digest.update(body)
    return digest.hexdigest()
