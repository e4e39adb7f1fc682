"""How a turn, or a subagent's run, ended."""

import logging
import traceback
from dataclasses import dataclass
from typing import Literal

from turngate.protocol.errors import TurngateError
from turngate.runtime.agent.loop import StepLimitError
from turngate.runtime.providers.base import ProviderError

logger = logging.getLogger(__name__)

StopReason = Literal["completed", "interrupted", "error"]


@dataclass(frozen=True)
class Outcome:
    stop_reason: StopReason
    error: str | None = None
    retryable: bool = False
    out_of_steps: bool = False


def failure(cause: Exception, session_id: str) -> Outcome:
    if isinstance(cause, ProviderError):
        return Outcome("error", cause.message, cause.retryable)
    if isinstance(cause, TurngateError | StepLimitError):
        return Outcome("error", str(cause), out_of_steps=isinstance(cause, StepLimitError))
    log_bug(cause, session_id)
    return Outcome("error", "the run ended without an outcome")


def log_bug(cause: Exception, session_id: str | None = None) -> None:
    """Log where it happened but not its text, which could quote a conversation."""
    where = "".join(traceback.format_tb(cause.__traceback__))
    logger.error("unexpected %s\n%s", type(cause).__name__, where, extra={"session_id": session_id})
