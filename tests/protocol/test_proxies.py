"""Which proxy the variables put in front of an address."""

import os

import pytest

from turngate.protocol.utils.proxies import ProxyError, proxy_for

PROXY = "http://proxy.invalid:3128"


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "http://localhost:8000/v1", True),
        ("", "ws://127.0.0.2/v1", True),
        ("", "http://[::1]:8000/v1", True),
        ("other, .invalid", "http://model.invalid:8000/v1", True),
        ("*.INVALID", "http://model.invalid", True),
        ("del.invalid", "http://model.invalid", False),
        ("model.invalid:8000", "http://ann:pw@model.invalid:8000/v1", True),
        ("model.invalid:8000", "http://model.invalid:9000/v1", False),
        ("model.invalid:443", "wss://model.invalid/v1", True),
        ("fd00::1", "http://[fd00::1]:8000/v1", True),
        ("fd00::80", "http://[fd00::80]/v1", True),
        ("[fd00::1]:8000", "http://[fd00::1]:8000/v1", True),
        ("localhost,fd00::/8", "https://[fd12::1]/keys", True),
        ("localhost,fd00::/8", "https://login.invalid/keys", False),
        ("fd00::/8 192.0.2.0/24", "http://192.0.2.7", True),
        ("192.0.2.0/24", "http://198.51.100.7", False),
        ("*", "http://model.invalid", True),
    ],
)
def test_loopback_and_exempt_hosts_are_reached_directly(monkeypatch, no_proxy, url, direct):
    monkeypatch.setattr(os, "environ", {"ALL_PROXY": PROXY, "NO_PROXY": no_proxy})
    assert proxy_for(url) == (None if direct else PROXY)


def test_the_schemes_own_variable_wins_and_a_socks_proxy_is_never_bypassed(monkeypatch):
    variables = {"https_proxy": PROXY, "HTTPS_PROXY": "other:1", "ALL_PROXY": "socks5h://127.0.0.1:1"}
    monkeypatch.setattr(os, "environ", variables)
    assert proxy_for("wss://gateway.invalid") == PROXY
    with pytest.raises(ProxyError, match="ALL_PROXY names a SOCKS proxy"):
        proxy_for("ws://gateway.invalid")
