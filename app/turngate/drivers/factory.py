"""From a runtime's settings to its driver."""

from turngate.drivers.base import Driver
from turngate.drivers.jan import JanDriver
from turngate.settings import Settings


def make_driver(name: str, settings: Settings) -> Driver:
    if settings.runtimes[name].kind == "oda":
        from turngate.drivers.oda import OdaDriver

        return OdaDriver(name, settings)
    return JanDriver(name, settings)
