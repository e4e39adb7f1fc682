"""The values of `runtimes.<name>.kind`. A new kind of runtime is one driver module and one line here."""

from typing import TYPE_CHECKING, Literal

DRIVERS = {
    "builtin": "turngate.drivers.jan.driver:BuiltinDriver",
    "jan": "turngate.drivers.jan.driver:JanDriver",
    "oda": "turngate.drivers.oda.driver:OdaDriver",
    "python": "turngate.drivers.python:PythonDriver",
}
"""Each is a `drivers.base.Driver`, which is imported only if a runtime of its kind is configured."""

if TYPE_CHECKING:
    RuntimeKind = str
else:
    RuntimeKind = Literal[tuple(DRIVERS)]
