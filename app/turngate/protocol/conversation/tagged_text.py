"""The tags that set a recap, a page's context or an application's note apart from the user's own words."""

import re

_CLOSING_TAG = re.compile(r"</(?=\s*(?:recap|context)\b)", re.IGNORECASE)
NOTE_TAG = "application_note"
_NOTE_TAGS = re.compile(rf"<(?=/?\s*{NOTE_TAG}\b)", re.IGNORECASE)


def escape_note_tags(text: str) -> str:
    """The text can no longer pass for the application's note."""
    return _NOTE_TAGS.sub("&lt;", text) if "<" in text else text


def wrap(tag: str, text: str) -> str:
    """The text inside cannot close the tag early."""
    inert = _CLOSING_TAG.sub(r"<\\/", escape_note_tags(text))
    return f"<{tag}>\n{inert}\n</{tag}>"


def unwrap(tag: str, text: str) -> str | None:
    """What `wrap` put inside that tag, or None if it did not make this text."""
    opening, closing = f"<{tag}>\n", f"\n</{tag}>"
    return text[len(opening) : -len(closing)] if text.startswith(opening) and text.endswith(closing) else None
