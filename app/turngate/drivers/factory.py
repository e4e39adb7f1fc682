"""From a runtime's settings to its driver."""

from pkgutil import resolve_name

from turngate.drivers.base import Driver
from turngate.settings import Settings


def make_driver(name: str, settings: Settings) -> Driver:
    driver_class: type[Driver] = resolve_name(settings.runtimes[name].traits.driver)
    return driver_class(name, settings)
