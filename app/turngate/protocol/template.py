"""The templates of the settings, with the placeholders `{{user}}`, `{{attributes.KEY}}` and `{{date}}`."""

import re
from collections.abc import Mapping

from turngate.protocol.attributes import CONTROL_CHARACTER, KEY
from turngate.protocol.errors import TurngateError

_PLACEHOLDER = re.compile(rf"\{{\{{\s*(user|date|attributes\.{KEY.pattern})\s*\}}\}}")


def check_template(template: str) -> str:
    """A validator for the settings. Raises `ValueError` for a `{{` that begins no known placeholder."""
    for text in _PLACEHOLDER.split(template)[::2]:
        if unknown := re.search(r"\{\{[^{}\n]{0,64}\}{0,2}", text):
            known = "{{user}}, {{attributes.KEY}} and {{date}}"
            raise ValueError(f"unknown placeholder {unknown[0]} (there are {known})")
    return template


def fill_template(template: str, user: str | None, attributes: Mapping[str, str], date: str) -> str:
    """Replace the placeholders in one pass, so that no value is expanded again.

    Raises `invalid_request` if a value is missing, or could start a new line.
    """

    def value_of(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        key = name.removeprefix("attributes.")
        value = user if name == "user" else date if name == "date" else attributes.get(key)
        if not value:
            lacked = "owner" if name == "user" else f"attribute '{key}'"
            raise TurngateError("invalid_request", f"the session has no {lacked} for {placeholder[0]}")
        if CONTROL_CHARACTER.search(value):
            raise TurngateError("invalid_request", f"the value of {placeholder[0]} holds a control character")
        return value

    return _PLACEHOLDER.sub(value_of, template)
