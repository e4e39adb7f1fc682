"""Why a request to a provider failed: its kind, from the status and the code, and the provider's words."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import encode, parse

ProviderErrorKind = Literal["transient", "overflow", "refused", "fatal"]

_TRANSIENT_STATUSES = (408, 409, 425, 429, 498)
_REFUSAL_STATUSES = (400, 403, 415, 422, 451)
_OVERFLOW_CODES = re.compile(
    r"context_(length|window)|exceed_context_size|request_too_large|string_above_max_length"
    r"|max_prompt_tokens|tokens_limit_reached"
)
_SPENT_CODES = re.compile(r"insufficient_(quota|balance)|spend_limit|billing|exceeded_current_quota")
_ACCESS_CODES = re.compile(r"api_key|authentication|permission|model_not_found|not_found_error")
_TRANSIENT_CODES = re.compile(
    r"overloaded|rate_limit|server_error|api_error|timeout|unavailable|resource_exhausted|capacity|internal"
)
# Anthropic, Gemini, vLLM, Mistral, xAI, Groq, Bedrock, Kimi and LM Studio may give an overflow no code.
_OVERFLOW_WORDS = re.compile(
    r"context[ _](length|window|size)|(prompt|input) (is )?too long|maximum (prompt|model) length"
    r"|input token count.*exceeds|exceeds? (the )?context limit|reduce the length of the messages"
    r"|exceeded model token limit|request_too_large",
    re.IGNORECASE,
)
_NESTED = ("error", "details", "metadata", "raw", "innererror", "detail")
_MAX_NESTING = 6


class ProviderError(Exception):
    """A request that failed. Its text is safe to show, and has the provider's words where it gave any."""

    def __init__(
        self,
        message: str,
        kind: ProviderErrorKind = "fatal",
        *,
        status: int | None = None,
        code: str = "",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.status = status
        self.code = code
        """The codes, types and parameter names in the provider's error, in lower case."""
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        """The same request may pass later."""
        return self.kind == "transient"

    @property
    def overflow(self) -> bool:
        """The conversation does not fit the model."""
        return self.kind == "overflow"

    @property
    def refused(self) -> bool:
        """The provider works, but will not take what this request holds."""
        return self.kind == "refused"


class NoServerError(ProviderError):
    """Nothing listens at the provider's address, which is more often a wrong address than an outage."""


def may_pass(status: int) -> bool:
    return status in _TRANSIENT_STATUSES or (status >= 500 and status != 501)


def provider_error(error: Any, status: int | None = None, retry_after: float | None = None) -> ProviderError:
    """Read an error as a provider sent it. One that came inside a 200 response has no `status`."""
    layers = list(_layers(error))
    values = [each.get(key) for each in layers for key in ("code", "type", "status", "reason", "error_code")]
    code = " ".join(value.lower() for value in values if isinstance(value, str))
    words = _words(error)
    message = f"HTTP {status}: {words}" if status else words
    status = status or next((int(str(v)) for v in values if re.fullmatch(r"[45]\d\d", str(v))), None)
    kind = _kind(status, code, words)
    parameters = [each["param"].lower() for each in layers if isinstance(each.get("param"), str)]
    if retry_after is None:
        delays = (re.fullmatch(r"(\d+(?:\.\d+)?)s", str(each.get("retryDelay"))) for each in layers)
        retry_after = next((float(delay[1]) for delay in delays if delay), None)
    code = " ".join([code, *parameters])
    return ProviderError(message, kind, status=status, code=code, retry_after=retry_after)


def _kind(status: int | None, code: str, words: str) -> ProviderErrorKind:
    if _SPENT_CODES.search(code) or status in (401, 402):
        return "fatal"
    if status == 413 or _OVERFLOW_CODES.search(code) or (status != 429 and _OVERFLOW_WORDS.search(words)):
        return "overflow"
    if may_pass(status) if status else _TRANSIENT_CODES.search(code):
        return "transient"
    return "refused" if status in (None, *_REFUSAL_STATUSES) and not _ACCESS_CODES.search(code) else "fatal"


def _layers(error: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """Each object of an error, from the outside in. A router puts its upstream's error inside its own."""
    error = _decoded(error)
    if depth > _MAX_NESTING:
        return
    if isinstance(error, list):
        for each in error:
            yield from _layers(each, depth + 1)
    elif isinstance(error, dict):
        yield error
        for key in _NESTED:
            yield from _layers(error.get(key), depth + 1)


def _words(error: Any, depth: int = 0) -> str:
    """What an error says, from any of the shapes that providers give it."""
    error = _decoded(error)
    if isinstance(error, str):
        return _page_title(error) if error.lstrip().startswith("<") else " ".join(error.split())
    if depth <= _MAX_NESTING and isinstance(error, list) and len(error) == 1:
        return _words(error[0], depth + 1)
    if depth <= _MAX_NESTING and isinstance(error, dict):
        metadata = error.get("metadata")
        upstream = metadata.get("raw") if isinstance(metadata, dict) else None
        inner = error.get("error")
        # Some servers put only the status's name in `error`, and the explanation in `message`.
        first = inner if isinstance(inner, dict) else None
        for said in (upstream, first, error.get("message"), inner, error.get("detail")):
            if said and not isinstance(said, bool):
                return _words(said, depth + 1)
    return encode(error).decode()


def _page_title(html: str) -> str:
    """A proxy's error page as a sentence."""
    heading = re.search(r"(?i)<(?:title|h1)\b[^<>]*>([^<]+)", html)
    text = " ".join((heading[1] if heading else re.sub(r"<[^<>]*>", " ", html)).split())
    return f'the server sent a web page that says "{text[:200]}"'


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse(value.encode())
        except TurngateError:
            pass
    return value
