"""The values of `runtimes.<name>.kind`. A new kind of runtime is one driver module and one line here."""

from typing import TYPE_CHECKING, Literal

DRIVERS = {
    "acp": "turngate.drivers.acp.driver:AcpDriver",
    "builtin": "turngate.drivers.jan.driver:BuiltinDriver",
    "jan": "turngate.drivers.jan.driver:JanDriver",
    "oda": "turngate.drivers.oda.driver:OdaDriver",
    "python": "turngate.drivers.python:PythonDriver",
}
"""Each is a `drivers.base.Driver`, which is imported only if a runtime of its kind is configured."""

KIND_SETTINGS = {
    "agent": ("python",),
    "deps": ("python",),
    "env": ("python", "acp"),
    "folder": ("python",),
    "home": ("acp",),
    "mounts": ("builtin", "jan", "acp"),
    "profile": ("acp",),
    "reasoning_effort": ("oda",),
    "sandbox": ("builtin", "jan", "acp"),
}
"""The settings that only some kinds take."""
TEMPLATE_KINDS = ("acp",)
"""The kinds whose driver fills in placeholders in `env`."""

if TYPE_CHECKING:
    RuntimeKind = str
else:
    RuntimeKind = Literal[tuple(DRIVERS)]
