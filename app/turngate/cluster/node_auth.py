"""How nodes know each other: a request carries a signed ticket, and its reply a receipt for that ticket.

The node that a client reaches authenticates it, and the ticket names the caller. So no key or token travels
between nodes, and a ticket is good for one method and path for a short while.
"""

import base64
import hmac
import time

import msgspec

from turngate.access.caller import Caller

HEADER = "x-turngate-node"
"""Holds the ticket in a request, and the receipt in an HTTP reply. On a socket that is the first message."""
LIFETIME = 120
"""Seconds, and so also how far two nodes' clocks may differ."""
MISDIRECTED = 421
"""A node's answer when the session is not its to serve. On a socket it is this plus 4000."""


class Ticket(msgspec.Struct, frozen=True):
    caller: Caller
    method: str
    path: str
    """Without any prefix."""
    headers: dict[str, str] = {}
    """Those of the client that a route may read. In here they arrive byte for byte."""
    peek: bool = False
    """It asks only how a session is listed, which does not count as using it."""


class Tickets:
    def __init__(self, secret: bytes) -> None:
        self._key = hmac.digest(secret, b"nodes", "sha256")

    def sign(self, ticket: Ticket) -> str:
        text = base64.urlsafe_b64encode(msgspec.json.encode((time.time(), ticket))).decode()
        return f"{text}.{self._mark('ticket', text)}"

    def read(self, signed: str, method: str, path: str) -> Ticket | None:
        """The ticket, if a node made it just now for this request."""
        text, _, mark = signed.partition(".")
        if not (signed.isascii() and hmac.compare_digest(mark, self._mark("ticket", text))):
            return None
        made_at, ticket = msgspec.json.decode(base64.urlsafe_b64decode(text), type=tuple[float, Ticket])
        fits = abs(time.time() - made_at) <= LIFETIME and (ticket.method, ticket.path) == (method, path)
        return ticket if fits else None

    def receipt(self, signed: str) -> str:
        return self._mark("receipt", signed)

    def is_receipt(self, given: object, signed: str) -> bool:
        return isinstance(given, str) and given.isascii() and hmac.compare_digest(given, self.receipt(signed))

    def _mark(self, purpose: str, text: str) -> str:
        return hmac.digest(self._key, f"{purpose} {text}".encode(), "sha256").hex()
