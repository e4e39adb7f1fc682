"""URLs, hosts and paths as people type them, each brought to one form or refused without being quoted."""

import re
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, SecretStr

from turngate.protocol.utils.proxies import is_loopback
from turngate.settings.values import Trimmed

DEFAULT_PORTS = {"http": 80, "https": 443}
_WILDCARD = re.compile(r"\*\.(localhost|([\w-]+\.)+[a-z][\w-]*)\.?")
_WILDCARD_RULE = "takes a wildcard only in front of a domain of your own, as in *.app.example"


def _split_url(text: str, expected: str, *, wildcard: bool = False) -> tuple[SplitResult, str, int | None]:
    """The parts of an address, its host as a browser would send it, and its port."""
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port
    except ValueError:
        raise ValueError(f"must be {expected}") from None
    if "*" in host and not (wildcard and _WILDCARD.fullmatch(host)):
        raise ValueError(_WILDCARD_RULE if wildcard else "takes no wildcard")
    if not re.fullmatch(r"[\w.:%*-]+", host) or " " in text or not text.isprintable():
        raise ValueError(f"must be {expected}")
    return parts, host, port


def _http_url(text: str) -> str:
    expected = "an address that starts with http:// or https://"
    if _split_url(text, expected)[0].scheme not in DEFAULT_PORTS:
        raise ValueError(f"must be {expected}")
    return text


def _secret_url(secret: SecretStr) -> SecretStr:
    return SecretStr(_http_url(secret.get_secret_value().strip()))


def _jwks_url(text: str) -> str:
    parts = urlsplit(_http_url(text))
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("must start with https://, or anyone on the network could swap the keys and sign in")
    return text


def _base_url(text: str) -> str:
    if "?" in text or "#" in text:
        raise ValueError("must have no '?' or '#' part, since paths are added to it")
    return _http_url(text).rstrip("/")


def _node_url(text: str) -> str:
    """A template such as `http://$(POD_IP):8787` leaves an IPv6 address without its brackets."""
    return _base_url(re.sub(r"(?<=://)((?:[\da-fA-F.]*:){2,}[\da-fA-F.]*)(?=:\d+(/|$))", r"[\1]", text))


def _provider_url(text: str) -> str:
    """Providers' manuals often show the whole endpoint, so that is what gets pasted."""
    base = re.sub(r"\?api-version=[\w.-]+$", "", text)  # Azure's addresses end in this.
    endpoint = r"/chat/completions$|/responses$|(?<=/v1)/messages$"
    return text and re.sub(endpoint, "", _base_url(base)) + text.removeprefix(base)


def _database_url(secret: SecretStr) -> SecretStr:
    """Services also hand it out as a `psql` command, in quotes, or for JDBC."""
    pasted = re.sub(r"^(?:psql\s+)?(['\"]?)(?:jdbc:)?(.*)\1$", r"\2", secret.get_secret_value().strip())
    scheme, _, rest = pasted.partition("://")
    if scheme.lower().partition("+")[0] not in ("postgres", "postgresql"):
        raise ValueError("must start with postgresql://; leave it out for SQLite in the data folder")
    return SecretStr(f"postgresql://{rest}")


def _origin(text: str) -> str:
    expected = "an origin such as https://app.example"
    parts, host, port = _split_url(text if "://" in text else f"//{text}", expected, wildcard=True)
    if host == "null":
        raise ValueError("cannot be 'null', which any sandboxed page can claim")
    is_local = host in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost")
    scheme = parts.scheme or ("http" if is_local else "https")
    authority = f"[{host}]" if ":" in host else host
    return f"{scheme}://{authority}" + ("" if port in (None, DEFAULT_PORTS.get(scheme)) else f":{port}")


def _split_host(text: str, *, wildcard: bool = False) -> tuple[SplitResult, str, int | None]:
    if "://" not in text:
        text = f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}"
    return _split_url(text, "a host name or an IP address", wildcard=wildcard)


def _host_name(text: str) -> str:
    return _split_host(text, wildcard=True)[1].rstrip(".")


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


JwksUrl = Annotated[Trimmed, AfterValidator(_jwks_url)]
NodeUrl = Annotated[Trimmed, AfterValidator(_node_url)]
ProviderUrl = Annotated[Trimmed, AfterValidator(_provider_url)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_url)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_database_url)]
Origin = Annotated[Trimmed, AfterValidator(_origin)]
HostName = Annotated[Trimmed, AfterValidator(_host_name)]
BindHost = Annotated[Trimmed, AfterValidator(_bind_host)]
PathPrefix = Annotated[Trimmed, AfterValidator(_path_prefix)]
