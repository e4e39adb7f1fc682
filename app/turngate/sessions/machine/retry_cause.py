"""Why a model request is tried again, for the operator's log.

A provider's words may quote the conversation, so only the status and the kind of failure are taken from them.
"""

import re

_STATUS = re.compile(r"(?:^|\bHTTP )([45]\d\d)\b")
_KINDS = {
    "rate limit": r"rate.?limit|too many requests",
    "overloaded": r"overloaded",
    "timeout": r"timed out|timeout",
    "no connection": r"could not connect|connection error",
    "broken connection": r"connection ended|stream ended|terminated",
}


def retry_cause(reason: str) -> str:
    """`reason` is that of any runtime's `retry` event. The result is like `HTTP 429, rate limit`."""
    kind = next((kind for kind, words in _KINDS.items() if re.search(words, reason, re.IGNORECASE)), None)
    if not (found := _STATUS.search(reason)):
        return kind or "an error from the provider"
    status = int(found[1])
    by_status = (
        "server error" if status >= 500 else {408: "timeout", 429: "rate limit"}.get(status, "refused")
    )
    return f"HTTP {status}, {kind or by_status}"
