"""An HTTP and WebSocket gateway that puts agent runtimes on the web.

The public Python surface is the names below, `turngate.client`, `turngate.agent` and `turngate.testing`.
Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from turngate.version import __version__

if TYPE_CHECKING:
    from turngate.api.app import create_app, running
    from turngate.hooks import Refused, ToolCall, TurnRequest
    from turngate.settings import Settings, load_settings

__all__ = [
    "Refused",
    "Settings",
    "ToolCall",
    "TurnRequest",
    "__version__",
    "create_app",
    "load_settings",
    "running",
]

# Imported on first use: runtime processes and the client have no need of the server.
_MODULES = {
    "create_app": "api.app",
    "running": "api.app",
    "Settings": "settings",
    "load_settings": "settings",
    "Refused": "hooks",
    "ToolCall": "hooks",
    "TurnRequest": "hooks",
}


def __getattr__(name: str) -> Any:
    if name == "agent":
        return import_module("turngate.agent")
    if name not in _MODULES:
        raise AttributeError(f"module 'turngate' has no attribute '{name}'")
    return getattr(import_module(f"turngate.{_MODULES[name]}"), name)
