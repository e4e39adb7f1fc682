"""An authenticated caller."""

from dataclasses import dataclass

MAX_USER_LENGTH = 256
SIGN_IN_LINK = ""
"""The name under which tokens from the sign-in link are revoked. No user can have it."""


@dataclass(frozen=True, slots=True)
class Caller:
    user: str | None = None
    """None for the operator."""
    session_id: str | None = None
    """The one session that a session token is good for."""
    expires_at: float | None = None
    generation: int | None = None
    """For a minted token: how often its user's tokens had been revoked when it was made."""
    issued_at: float | None = None
    """For an application's JWT: its `iat`, or 0 if it has none."""
    attributes: tuple[tuple[str, str], ...] = ()
    """From the token. They become the attributes of the sessions that this user creates."""

    @property
    def operator(self) -> bool:
        return self.user is None

    @property
    def revocation_name(self) -> str:
        return SIGN_IN_LINK if self.user is None else self.user

    @property
    def revocable(self) -> bool:
        return self.generation is not None or self.issued_at is not None


OPERATOR = Caller()

IN_PROCESS_OPERATOR = "turngate.operator"
"""True in the ASGI scope of a request from `Client(app=…)`. Nothing from the network can set such a key."""
