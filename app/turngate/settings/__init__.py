"""Configuration: its shape, where it is read from, and the models it makes available."""

from turngate.settings.catalog import Catalog
from turngate.settings.schema import Settings
from turngate.settings.sources.loading import load_settings
from turngate.settings.tables.auth import Auth
from turngate.settings.tables.limits import Limits
from turngate.settings.tables.presets import Preset
from turngate.settings.tables.providers import Provider
from turngate.settings.tables.runtimes import RuntimeSettings

__all__ = ["Auth", "Catalog", "Limits", "Preset", "Provider", "RuntimeSettings", "Settings", "load_settings"]
