"""Single values as people type them, each brought to one form or refused with the reason.

A refusal never repeats the value, which may be a secret put in the wrong place.
"""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

MAX_SECONDS = 1_000_000_000
"""About 31 years: as good as never, and still a date that can be written."""

_DEFAULT_PORTS = {"http": 80, "https": 443}
_JSON_LIST = re.compile(r"""\[\s*["'{\]]""")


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


def _json_list(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("starts like a JSON array but is not one; strings need double quotes") from None


def _split_list(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if _JSON_LIST.match(value.strip()):
        return _json_list(value)
    return [item.strip() for item in re.split(r"[,\n]", value) if item.strip()]


def _split_command(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _json_list(value) if _JSON_LIST.match(value.strip()) else shlex.split(value)


def _command(words: list[str]) -> list[str]:
    if not words or not words[0] or any("\0" in word for word in words):
        raise ValueError("must be a program followed by its arguments")
    return words


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text):
        raise ValueError("a name is 1 to 64 letters, digits, '.', '_' or '-'; first a letter or digit")
    return text


def _key(secret: SecretStr) -> SecretStr:
    key = secret.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("a key is one or more ASCII characters, with no space or line break inside")
    return SecretStr(key)


def _folder(value: Any) -> Any:
    if not isinstance(value, str | Path):
        return value
    if not str(value).strip() or "\0" in str(value):
        raise ValueError("must be a folder's path")
    try:
        return Path(str(value).strip()).expanduser()
    except RuntimeError:
        raise ValueError("starts with '~', but that home folder is unknown") from None


def _split_url(text: str, expected: str) -> tuple[SplitResult, str, int | None]:
    """The parts of an address, its host as a browser would send it, and its port."""
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port
    except ValueError:
        raise ValueError(f"must be {expected}") from None
    if "*" in host:
        raise ValueError("takes no wildcard; list each one")
    if not re.fullmatch(r"[\w.:%-]+", host) or " " in text or not text.isprintable():
        raise ValueError(f"must be {expected}")
    return parts, host, port


def _http_url(text: str) -> str:
    expected = "an address that starts with http:// or https://"
    if _split_url(text, expected)[0].scheme not in _DEFAULT_PORTS:
        raise ValueError(f"must be {expected}")
    return text


def _base_url(text: str) -> str:
    if "?" in text or "#" in text:
        raise ValueError("must have no '?' or '#' part, since paths are added to it")
    return _http_url(text).rstrip("/")


def _provider_url(text: str) -> str:
    """Providers' manuals often show the whole endpoint, so that is what gets pasted."""
    return text and re.sub(r"/chat/completions$|(?<=/v1)/messages$", "", _base_url(text))


def _database_url(secret: SecretStr) -> SecretStr:
    scheme, _, rest = secret.get_secret_value().strip().partition("://")
    if scheme.lower().partition("+")[0] not in ("postgres", "postgresql"):
        raise ValueError("must start with postgresql://; leave it out for SQLite in the data folder")
    return SecretStr(f"postgresql://{rest}")


def _origin(text: str) -> str:
    expected = "an origin such as https://app.example"
    parts, host, port = _split_url(text if "://" in text else f"//{text}", expected)
    if host == "null":
        raise ValueError("cannot be 'null', which any sandboxed page can claim")
    is_local = host in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost")
    scheme = parts.scheme or ("http" if is_local else "https")
    authority = f"[{host}]" if ":" in host else host
    return f"{scheme}://{authority}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")


def _split_host(text: str) -> tuple[SplitResult, str, int | None]:
    if "://" not in text:
        text = f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}"
    return _split_url(text, "a host name or an IP address")


def _host_name(text: str) -> str:
    return _split_host(text)[1].rstrip(".")


def _bind_host(text: str) -> str:
    _, host, port = _split_host(text)
    if port is not None:
        raise ValueError("must have no port; that is the setting 'port'")
    return host


def _path_prefix(text: str) -> str:
    segments = [segment for segment in text.split("/") if segment]
    if not all(re.fullmatch(r"[A-Za-z0-9._~-]+", s) and s.strip(".") for s in segments):
        raise ValueError("must be a path such as /agents, of letters, digits and '._~-'")
    return "".join(f"/{segment}" for segment in segments)


AnyCase = BeforeValidator(_fold_case)
BlankIsUnset = BeforeValidator(_blank_as_none)
Listed = BeforeValidator(_split_list)
"""A list may also be one string: JSON, or items between commas or line breaks."""

_Trimmed = Annotated[str, BeforeValidator(_trim)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_trim)]
Name = Annotated[str, AfterValidator(_name)]
Key = Annotated[SecretStr, AfterValidator(_key)]
Command = Annotated[list[str], BeforeValidator(_split_command), AfterValidator(_command)]
Folder = Annotated[Path, BeforeValidator(_folder)]
HttpUrl = Annotated[_Trimmed, AfterValidator(_http_url)]
BaseUrl = Annotated[_Trimmed, AfterValidator(_base_url)]
ProviderUrl = Annotated[_Trimmed, AfterValidator(_provider_url)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_database_url)]
Origin = Annotated[_Trimmed, AfterValidator(_origin)]
HostName = Annotated[_Trimmed, AfterValidator(_host_name)]
BindHost = Annotated[_Trimmed, AfterValidator(_bind_host)]
PathPrefix = Annotated[_Trimmed, AfterValidator(_path_prefix)]

_Number = BeforeValidator(_no_boolean)
Port = Annotated[int, Field(ge=0, le=65535), _Number]
Count = Annotated[int, Field(gt=0, lt=2**63), _Number]
CountOrZero = Annotated[int, Field(ge=0, lt=2**63), _Number]
Duration = Annotated[float, Field(gt=0, le=MAX_SECONDS, allow_inf_nan=False), _Number]
DurationOrZero = Annotated[float, Field(ge=0, le=MAX_SECONDS, allow_inf_nan=False), _Number]
Days = Annotated[float, Field(ge=0, le=MAX_SECONDS // 86400, allow_inf_nan=False), _Number]
