"""Which proxy, if any, the environment puts in front of a provider."""

import contextlib
import urllib.request
from urllib.parse import urlsplit

from turngate.runtime.providers.base import ProviderError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: str) -> str | None:
    """Raises `ProviderError`, which never quotes the proxy's address: it may hold a password."""
    target = urlsplit(url)
    host = target.hostname or ""
    if host in _LOOPBACK or any(map(urllib.request.proxy_bypass, (host, f"{host}:{target.port}"))):
        return None
    given = urllib.request.getproxies().get(target.scheme, "").strip()
    if not given:
        return None
    proxy = given if "://" in given else f"http://{given}"  # as curl reads it
    with contextlib.suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise ProviderError(f"{target.scheme.upper()}_PROXY must look like http://host:port")
