"""The address of a gateway, as seen from its own machine."""

from turngate.settings import Settings

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def local_url(settings: Settings, port: int) -> str:
    host = _LOOPBACK_OF_WILDCARD.get(settings.host, settings.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{settings.root_path}"
