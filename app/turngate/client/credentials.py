"""Which gateway a client talks to, and with which key, when its caller does not say."""

import os
from pathlib import Path

import httpx

from turngate.protocol.utils.proxies import is_loopback

DEFAULT_URL = "http://127.0.0.1:8787"
LOCAL_KEY_FILE = Path(".turngate", "operator.key")


def gateway_url(given: str | None) -> httpx.URL:
    url = httpx.URL((_environment_url() if given is None else given).strip().rstrip("/"))
    if url.scheme not in ("http", "https") or not url.host:
        where = "TURNGATE_URL" if given is None else "the gateway's address"
        raise ValueError(f"{where} must start with http:// or https://")
    return url


def default_key(url: httpx.URL) -> str | None:
    """The environment's key goes only to the environment's address, and the local key to its own gateway."""
    key = os.environ.get("TURNGATE_API_KEY", "").strip()
    if key and url == httpx.URL(_environment_url().rstrip("/")):
        return key
    port = url.port or (443 if url.scheme == "https" else 80)
    if is_loopback(url.host) and LOCAL_KEY_FILE.is_file() and served_port(LOCAL_KEY_FILE) in (None, port):
        return LOCAL_KEY_FILE.read_text("utf-8-sig")
    return None


def served_port(key_file: Path) -> int | None:
    """The port of the gateway that made this key, if it left a note. Another program may have any other."""
    try:
        return int(key_file.with_suffix(".port").read_text())
    except (OSError, ValueError):
        return None


def _environment_url() -> str:
    return os.environ.get("TURNGATE_URL", "").strip() or DEFAULT_URL
