"""How a turn, or a subagent's run, ended."""

import logging
import traceback
from typing import Literal

import msgspec

from turngate.protocol.errors import TurngateError
from turngate.protocol.log_events import StopReason
from turngate.runtime.agent.loop import StepLimitError
from turngate.runtime.providers.errors import ProviderError

logger = logging.getLogger(__name__)

FailureKind = Literal["provider", "context_overflow", "step_limit", "other"]


class TurnOutcome(msgspec.Struct, frozen=True):
    stop_reason: StopReason
    error: str | None = None
    retryable: bool = False
    failure_kind: FailureKind = "other"


def failure(cause: Exception, session_id: str) -> TurnOutcome:
    if isinstance(cause, ProviderError):
        kind: FailureKind = "context_overflow" if cause.overflow else "provider"
        return TurnOutcome("error", cause.message, cause.retryable, kind)
    if isinstance(cause, StepLimitError):
        return TurnOutcome("error", str(cause), failure_kind="step_limit")
    if isinstance(cause, TurngateError):
        return TurnOutcome("error", str(cause))
    log_bug(cause, session_id)
    return TurnOutcome("error", "the run ended without an outcome")


def log_bug(cause: Exception, session_id: str | None = None) -> None:
    """Log where it happened but not its text, which could quote a conversation."""
    where = "".join(traceback.format_tb(cause.__traceback__))
    logger.error("unexpected %s\n%s", type(cause).__name__, where, extra={"session_id": session_id})
