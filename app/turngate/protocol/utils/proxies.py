"""The proxy variables, read in one way for every request that Turngate makes, except those between nodes.

Each library reads them differently, so clients turn that off and pass on what `proxy_for` returns.
"""

import contextlib
import ipaddress
import os
from urllib.parse import urlsplit


class ProxyError(ValueError):
    """A proxy variable that cannot be used. The text never quotes its value, which may hold a password."""


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def proxy_for(url: str) -> str | None:
    """The HTTP proxy through which `url` must be reached, or None to connect directly."""
    target = urlsplit(url)
    host = (target.hostname or "").rstrip(".")
    secure = target.scheme in ("https", "wss")
    port = target.port or (443 if secure else 80)
    exempt = _variable("NO_PROXY").lower().replace(",", " ").split()
    is_local = is_loopback(host) or host in ("0.0.0.0", "::") or host.endswith(".localhost")
    if is_local or any(_matches(entry, host, port) for entry in exempt):
        return None
    for name in ("HTTPS_PROXY" if secure else "HTTP_PROXY", "ALL_PROXY"):
        if value := _variable(name):
            return _http_proxy(name, value)
    return None


def _variable(name: str) -> str:
    """As in curl, the lower-case name wins."""
    return os.environ.get(name.lower(), os.environ.get(name, "")).strip()


def _matches(entry: str, host: str, port: int) -> bool:
    """An entry of `NO_PROXY` is `*`, a network, or an address or domain with an optional port."""
    entry = entry.rpartition("://")[2].rstrip("/")
    if entry.count(":") == 1 or "]" in entry:
        entry = entry.removesuffix(f":{port}")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.strip('*.')}")


def _http_proxy(name: str, value: str) -> str:
    proxy = value if "://" in value else f"http://{value}"
    if proxy.lower().startswith("socks"):
        raise ProxyError(
            f"{name} names a SOCKS proxy, which Turngate cannot use; "
            "set HTTP_PROXY and HTTPS_PROXY to an HTTP proxy, or list the host in NO_PROXY"
        )
    with contextlib.suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise ProxyError(f"{name} must look like http://host:port")
