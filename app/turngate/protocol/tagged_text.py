"""The tags that set a recap or a page's context apart from the user's own words."""

import re

_CLOSING_TAG = re.compile(r"</(?=\s*(?:recap|context)\b)", re.IGNORECASE)


def wrap(tag: str, text: str) -> str:
    """The text inside cannot close the tag early."""
    inert = _CLOSING_TAG.sub(r"<\\/", text)
    return f"<{tag}>\n{inert}\n</{tag}>"


def unwrap(tag: str, text: str) -> str | None:
    """What `wrap` put inside that tag, or None if it did not make this text."""
    opening, closing = f"<{tag}>\n", f"\n</{tag}>"
    return text[len(opening) : -len(closing)] if text.startswith(opening) and text.endswith(closing) else None
