"""Error text that is fit to show to a user: the provider's words, less keys, addresses and paths."""

import re
from collections.abc import Iterable

MAX_ERROR_LENGTH = 4000
_SHORTEST_SECRET = 4  # replacing a placeholder key such as "x" would garble every word

_PATTERNS = (
    (re.compile(r"(?i)\bbearer [\w.~+/=-]{8,}|\b(?:sk|pk|gsk|xai|hf)[-_][\w*.-]{6,}"), "[key]"),
    (re.compile(r"(?i)\b[a-z][a-z0-9+]{1,15}://[^\s\"'<>)]+"), "[address]"),
    (re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|\[[0-9a-fA-F]*:[0-9a-fA-F:]+\](?::\d+)?"), "[address]"),
    (re.compile(r"(?i)\b(?:localhost|[a-z][\w-]{0,62}(?:\.[\w-]{1,63}){1,8}):\d{2,5}\b"), "[address]"),
    # The path of an API, such as /v1/responses, gives nothing away and tells the reader what to change.
    (re.compile(r"(?<![\w/\]])(?!/v1/|/openai/v1\b)(?:~?/[\w.@+-]+){2,}/?|\b[A-Za-z]:\\[^\s\"']+"), "[path]"),
)


def secrets_of(api_key: str | None, header_values: Iterable[str]) -> list[str]:
    """What a provider may quote back. That includes the token of a header such as `Bearer <token>`."""
    values = [value for value in (api_key, *header_values) if value]
    return values + [value.rpartition(" ")[2] for value in values if " " in value]


def hide_keys(text: str, keys: Iterable[str]) -> str:
    for key in sorted((key for key in keys if len(key) >= _SHORTEST_SECRET), key=len, reverse=True):
        text = text.replace(key, "[key]")
    return text


class Redactor:
    def __init__(self, keys: Iterable[str] = (), hosts: Iterable[str] = ()) -> None:
        self._keys = list(keys)
        self._hosts = [re.compile(rf"(?<![\w.-]){re.escape(host)}(?![\w/-])(?::\d+)?") for host in hosts]

    def __call__(self, text: str) -> str:
        text = hide_keys(text, self._keys)[:MAX_ERROR_LENGTH]
        for pattern, mark in _PATTERNS:
            text = pattern.sub(mark, text)
        for host in self._hosts:
            text = host.sub("[address]", text)
        return text
