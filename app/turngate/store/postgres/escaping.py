"""PostgreSQL's text cannot hold NUL, and a user's name may. Values other than text pass unchanged."""

from typing import Any

_ESCAPE = "\uffff"


def escaped(value: Any) -> Any:
    if type(value) is not str:
        return value
    return value.replace(_ESCAPE, _ESCAPE + "1").replace("\0", _ESCAPE + "0")


def unescaped(value: Any) -> Any:
    if type(value) is not str:
        return value
    return value.replace(_ESCAPE + "0", "\0").replace(_ESCAPE + "1", _ESCAPE)
