"""Configuration: its shape, where it is read from, and the models it makes available."""

from turngate.protocol.models.routing import DEMO_MODEL, ModelRoute
from turngate.settings.catalog import Catalog
from turngate.settings.limits import Limits
from turngate.settings.loading import load_settings
from turngate.settings.runtimes import RuntimeSettings
from turngate.settings.schema import Settings
from turngate.settings.sections import Agent, Auth, Provider

__all__ = [
    "DEMO_MODEL",
    "Agent",
    "Auth",
    "Catalog",
    "Limits",
    "ModelRoute",
    "Provider",
    "RuntimeSettings",
    "Settings",
    "load_settings",
]
