"""Single values as people type them, each brought to one form or refused with the reason.

A refusal never repeats the value, which may be a secret put in the wrong place.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

MAX_SECONDS = 1_000_000_000
"""About 31 years: as good as never, and still a date that can be written."""

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_JSON_LIST = re.compile(r"""\[\s*["'{\]]""")
_SHORTEST_SECRET = 8
"""Shorter values, such as `Bearer` or `debug`, are taken for ordinary words."""
MIN_OPERATOR_KEY_LENGTH = 16
_PLACEHOLDER = re.compile(
    r"\$[{(].*[})]|^\$[A-Z_][A-Z0-9_]*(/|$)|%[A-Z_]{3,}%|\{\{.*\}\}|^<.*>$|^\{?env:|^os\.environ"
)
"""How other tools refer to a variable. Taken literally, that would be a key that anyone can guess."""
_EXAMPLE_KEY = re.compile(r"change.?(me|this)|replace.?(me|this|with)|your.*(key|secret)|^#|^(.)\4*$", re.I)


class Section(BaseModel):
    """A table of settings."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


def _trim(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _blank_as_none(value: Any) -> Any:
    return None if _trim(value) == "" else _trim(value)


def _fold_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _list_from_text(split: Callable[[str], list[str]]) -> BeforeValidator:
    """Lets a list be given as one string: a JSON array, or else text that `split` divides."""

    def to_list(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not _JSON_LIST.match(value.strip()):
            return split(value)
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError("starts like a JSON array but is not one; strings need double quotes") from None

    return BeforeValidator(to_list)


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in re.split(r"[,\n]", text) if item.strip()]


def _split_keys(text: str) -> list[str]:
    """Empty items are kept, to be refused: `$OLD,$NEW` with one of them unset is a mistake."""
    return re.split(r"\s*[,\n]\s*", text.strip())


def _command(words: list[str]) -> list[str]:
    if not words or not words[0] or any("\0" in word for word in words):
        raise ValueError("must be a program followed by its arguments")
    return words


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text):
        raise ValueError("a name is 1 to 64 letters, digits, '.', '_' or '-'; first a letter or digit")
    return text


def refuse_placeholder(text: str) -> None:
    if _PLACEHOLDER.search(text):
        raise ValueError("is a placeholder, and nothing fills those in; set the value, or its variable")


def _key(secret: SecretStr) -> SecretStr:
    key = secret.get_secret_value().strip()
    if not key:
        raise ValueError("is empty; a key is one or more characters")
    refuse_placeholder(key)
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("a key is ASCII characters, with no space or line break inside")
    return SecretStr(key)


def _operator_key(secret: SecretStr) -> SecretStr:
    advice = "make one with: openssl rand -hex 24"
    if len(secret) < MIN_OPERATOR_KEY_LENGTH:
        raise ValueError(f"an operator key has at least {MIN_OPERATOR_KEY_LENGTH} characters; {advice}")
    if _EXAMPLE_KEY.search(secret.get_secret_value()):
        raise ValueError(f"is a placeholder, which anyone could guess; {advice}")
    return secret


def _folder(value: Any) -> Any:
    if not isinstance(value, str | Path):
        return value
    if not (text := str(value).strip()):
        raise ValueError("must be a folder's path")
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError("holds a control character; a path with backslashes goes in 'single quotes'")
    if re.match(r"[A-Za-z]:[\\/]", text) and not Path(text).drive:
        raise ValueError("is a Windows path, and this system is not Windows")
    refuse_placeholder(text)
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError("starts with '~', but that home folder is unknown") from None


def _table_from_json(value: Any) -> Any:
    """A variable gives a table as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError('must be a table, or a JSON object such as {"name": "value"}') from None


def check_json(value: Any) -> None:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("holds a date, nan or inf, which JSON cannot carry; quote it") from None


def _variable_text(value: Any) -> Any:
    """People write `PORT = 8080` and `DEBUG = true` without quotes."""
    return json.dumps(value) if isinstance(value, int | float) else value


def check_environment(env: dict[str, SecretStr], *, templates: bool = False) -> dict[str, SecretStr]:
    """With `templates`, a value may hold placeholders in double braces."""
    for name, secret in env.items():
        value = secret.get_secret_value()
        if not re.fullmatch(r"[^=\s\0]+", name) or "\0" in value:
            raise ValueError("a variable's name has no space or '=', and its value no NUL")
        refuse_placeholder(value.replace("{{", "") if templates else value)
    return env


def is_import_name(text: str) -> bool:
    """Whether it has the form `module:name`. People also try a file's name, as in `myapp.py:name`."""
    module, _, name = text.partition(":")
    return not module.endswith(".py") and all(part.isidentifier() for part in f"{module}.{name}".split("."))


def worth_hiding(secrets: Iterable[str]) -> list[str]:
    return [text for text in secrets if len(text) >= _SHORTEST_SECRET]


Table = BeforeValidator(_table_from_json)
AnyCase = BeforeValidator(_fold_case)
BlankIsUnset = BeforeValidator(_blank_as_none)
Listed = _list_from_text(_split_items)
"""A list may also be one string: JSON, or items between commas or line breaks."""

Trimmed = Annotated[str, BeforeValidator(_trim)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_trim)]
OptionalText = Annotated[Text | None, BlankIsUnset]
Name = Annotated[str, AfterValidator(_name)]
Key = Annotated[SecretStr, AfterValidator(_key)]
OperatorKeys = Annotated[list[Annotated[Key, AfterValidator(_operator_key)]], _list_from_text(_split_keys)]
Command = Annotated[list[str], _list_from_text(shlex.split), AfterValidator(_command)]
Environment = Annotated[dict[str, Annotated[SecretStr, BeforeValidator(_variable_text)]], Table]
Folder = Annotated[Path, BeforeValidator(_folder)]

_NoBoolean = BeforeValidator(_no_boolean)
Number = Annotated[float, Field(allow_inf_nan=False), _NoBoolean]
Port = Annotated[int, Field(ge=0, le=65535), _NoBoolean]
Count = Annotated[int, Field(gt=0, lt=2**63), _NoBoolean]
CountOrZero = Annotated[int, Field(ge=0, lt=2**63), _NoBoolean]
Duration = Annotated[float, Field(gt=0, le=MAX_SECONDS, allow_inf_nan=False), _NoBoolean]
DurationOrZero = Annotated[float, Field(ge=0, le=MAX_SECONDS, allow_inf_nan=False), _NoBoolean]
Days = Annotated[float, Field(ge=0, le=MAX_SECONDS // 86400, allow_inf_nan=False), _NoBoolean]
