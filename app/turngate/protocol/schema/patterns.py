"""Rewrites a schema's pattern, which is usually JavaScript's, for the validator's stricter regex syntax."""

import re

_ESCAPE = r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w | \\[pPux]\{[^}]*\} | \\0(?!\d) | \\."
# Other languages read a leading `]` as a member, so `[]` and `[^]` are classes only if nothing closes them.
_CLASS = r"\[\^? (?:\](?=(?:\\.|[^][\\])*\]))? (?:\[:[a-z]+:\]|\\.|[^]\\])* \]"
_TOKEN = re.compile(rf"{_ESCAPE} | {_CLASS} | \{{\d+,?\d*\}} | \{{,\d+\}} | \{{", re.VERBOSE | re.DOTALL)
_MEMBER = re.compile(rf"{_ESCAPE} | \[:[a-z]+:\] | .", re.VERBOSE | re.DOTALL)
_SHORTHAND = re.compile(r"\\[dDsSwWpP]|\[:")
_ANYWHERE = {r"\0": r"\x00", r"\<": "<", r"\>": ">"}
_OUTSIDE_CLASS = _ANYWHERE | {"[^]": r"[\s\S]", "[]": r"[^\s\S]", "{": r"\{", r"\Z": "$"}
_INSIDE_CLASS = _ANYWHERE | {
    r"\b": r"\x08",
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:ascii:]": r"\x00-\x7f",
    "[:blank:]": r" \t",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": r"!-/:-@\[-`\{-~",
    "[:space:]": r" \t-\r",
    "[:upper:]": "A-Z",
    "[:word:]": "0-9A-Za-z_",
    "[:xdigit:]": "0-9A-Fa-f",
}


def translate_pattern(pattern: str) -> str:
    """What has no translation is left as it is, for the validator to refuse."""
    return _TOKEN.sub(lambda found: _translate(found[0]), pattern)


def _translate(token: str) -> str:
    if token in _OUTSIDE_CLASS:
        return _OUTSIDE_CLASS[token]
    if token.startswith("{,"):
        return "{0" + token[1:]
    return _character_class(token) if token.startswith("[") else _escape(token)


def _character_class(token: str) -> str:
    """A hyphen beside a shorthand, as in `[\\w-.]`, is a hyphen and not a range."""
    members = _MEMBER.findall(token)
    translated = []
    for before, member, after in zip(["", *members], members, [*members[1:], ""], strict=False):
        if member == "-" and (_SHORTHAND.match(before) or _SHORTHAND.match(after)):
            translated.append(r"\-")
        else:
            translated.append(_INSIDE_CLASS.get(member) or _escape(member))
    return "".join(translated)


def _escape(token: str) -> str:
    if re.fullmatch(r"(\\u[0-9a-fA-F]{4}){2}", token):
        return bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be")
    return token if token.isascii() else token.removeprefix("\\")
