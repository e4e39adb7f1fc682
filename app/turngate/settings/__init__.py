"""Configuration: its shape, where it is read from, and the models it makes available."""

from turngate.protocol.models.routing import DEMO_MODEL, ModelRoute
from turngate.settings.catalog import Catalog
from turngate.settings.schema import Settings
from turngate.settings.sources.loading import load_settings
from turngate.settings.tables.limits import Limits
from turngate.settings.tables.runtimes import RuntimeSettings
from turngate.settings.tables.sections import Agent, Auth, Provider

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
