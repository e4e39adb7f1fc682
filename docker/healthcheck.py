"""Exit 0 if the gateway that this environment configures is ready; otherwise say why not, and exit 1."""

import sys
from http.client import HTTPConnection, HTTPException

from turngate.protocol.errors import StartupError
from turngate.settings import load_settings

TIMEOUT = 5
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def main() -> None:
    try:
        settings = load_settings()
        # The gateway is on this machine, so no proxy applies. Unlike urllib, this reads no proxy variable.
        connection = HTTPConnection(_LOOPBACK_OF.get(settings.host, settings.host), settings.port, TIMEOUT)
        connection.request("GET", f"{settings.root_path}/readyz")
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"not ready: HTTP {response.status} {response.read(500).decode(errors='replace')}")
    except (StartupError, OSError, HTTPException) as error:
        sys.exit(f"not ready: {error}")


if __name__ == "__main__":
    main()
