"""Who may do what. Every route and every WebSocket method is one of these actions."""

from enum import Enum, auto

from turngate.access.caller import Caller
from turngate.protocol.errors import TurngateError
from turngate.settings import RuntimeSettings


class Action(Enum):
    OPEN = auto()
    """Needs no credentials."""
    DISCOVER = auto()
    """See runtimes, models and presets."""
    READ = auto()
    """Read one session."""
    TAKE_PART = auto()
    """In one session: start, steer and interrupt turns; claim and answer; set tools; reset."""
    MANAGE = auto()
    """Of one session: set the model, fork, patch, delete."""
    OWN = auto()
    """Create and list sessions."""
    OPERATE = auto()


_SESSION_TOKEN = frozenset((Action.OPEN, Action.DISCOVER, Action.READ, Action.TAKE_PART))


def may_see(caller: Caller, session_id: str, owner: str | None) -> bool:
    """A session that a caller may not see answers exactly as one that does not exist."""
    return caller.operator or (owner == caller.user and caller.session_id in (None, session_id))


def may_use(caller: Caller, runtime: RuntimeSettings) -> bool:
    """Outside a sandbox, a runtime's own tools run as the gateway's OS user, so they are the operator's."""
    return caller.operator or not runtime.builtins or runtime.sandboxed or runtime.trusted_users


def authorize(caller: Caller, action: Action, runtime: RuntimeSettings | None = None) -> None:
    """Raise `forbidden` unless the caller may do this; in a session, `runtime` is that session's."""
    if caller.operator:
        return
    if action is Action.OPERATE:
        raise TurngateError("forbidden", "this needs an operator key")
    if caller.session_id is not None and action not in _SESSION_TOKEN:
        raise TurngateError("forbidden", "a session token may not do this")
    if runtime and action is not Action.READ and not may_use(caller, runtime):
        raise TurngateError("forbidden", "this session's runtime serves the operator alone")
