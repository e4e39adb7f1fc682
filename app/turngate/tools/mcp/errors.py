"""What a failure of the `mcp` package means: why it happened, and whether the server may have acted."""

import os
import ssl
from dataclasses import dataclass

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.utils.proxies import ProxyError
from turngate.tools.mcp.http import ResponseError
from turngate.tools.mcp.listing import ListingError

_NO_ANSWER_CODES = (types.CONNECTION_CLOSED, types.PARSE_ERROR, types.INVALID_REQUEST)
"""The package makes errors with these codes itself, when no usable response came."""


@dataclass(frozen=True)
class Diagnosis:
    reason: str
    """It may quote the server, so secrets must be removed from it."""
    may_have_run: bool = True
    disconnects: bool = False
    """The connection is of no more use."""


def is_server_answer(error: MCPError) -> bool:
    """Whether the error is the server's own JSON-RPC response."""
    if type(error) is not MCPError:
        return False
    # Servers use the code for a closed connection as their general one, too.
    return error.code not in _NO_ANSWER_CODES or (
        error.code == types.CONNECTION_CLOSED and not error.message.startswith("SSE stream")
    )


def explain(error: BaseException) -> Diagnosis:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error.__cause__ if isinstance(error, MCPError) and error.__cause__ else error:
        case ResponseError() as cause:
            sent_before = _was_resuming(error)
            return Diagnosis(str(cause), sent_before or not cause.refused, disconnects=cause.session_lost)
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError() as cause:
            reason = f"it cannot be reached ({_network_reason(cause)})"
            return Diagnosis(reason, _was_resuming(error), disconnects=True)
        case httpx2.RequestError() | ConnectionClosedError():
            return Diagnosis("the connection to it was lost")
        case OSError():
            return Diagnosis(f"it cannot be reached ({_network_reason(error)})")
        case MCPError():
            return Diagnosis(f"its answer was an error: {error}")
        case ValidationError():
            return Diagnosis("its answer is not valid MCP")
        case ListingError() | ProxyError() | StartupError() | TurngateError():
            return Diagnosis(str(error))
    return Diagnosis(f"it does not speak MCP as expected ({type(error).__name__})")


def _was_resuming(error: BaseException) -> bool:
    """Whether what failed was the GET that resumes a response, so that the request itself had arrived."""
    return not (isinstance(cause := error.__cause__, httpx2.RequestError) and cause.request.method == "POST")


def _network_reason(error: BaseException) -> str:
    """The system's words for it. The exception's own text may hold the address, and that may hold a key."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLError):
            return f"TLS: {cause.reason}"
        if isinstance(cause, OSError) and cause.errno:
            return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__
