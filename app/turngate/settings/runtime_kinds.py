"""The values of `runtimes.<name>.kind`. A new kind of runtime is one driver module and one entry here."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class RuntimeKind:
    """What must be known of a kind of runtime before its driver is imported."""

    driver: str
    """A `drivers.base.Driver`, which is imported only if a runtime of this kind is configured."""
    settings: tuple[str, ...] = ()
    """The settings that it takes besides those of every kind. A kind that takes `agent` needs one."""
    extra: str | None = None
    """The extra that its driver needs."""
    program_extra: str | None = None
    """The extra that installs its usual command."""
    env_templates: bool = False
    """Its driver fills in placeholders in `env`."""
    sandboxed: bool = False
    """It runs in the sandbox by default, even without `builtins`."""
    demo_model: bool = False
    """It can open a session on the demo model."""
    model_settings: bool = False
    """A preset may give it `model_settings` and `fallback_models`."""


_SANDBOX = ("mounts", "sandbox")

KINDS = {
    "builtin": RuntimeKind(
        "turngate.drivers.jan.driver:BuiltinDriver", _SANDBOX, demo_model=True, model_settings=True
    ),
    "jan": RuntimeKind("turngate.drivers.jan.driver:JanDriver", _SANDBOX),
    "oda": RuntimeKind("turngate.drivers.oda.driver:OdaDriver", ("reasoning_effort",), program_extra="oda"),
    "python": RuntimeKind(
        "turngate.drivers.python:PythonDriver", ("agent", "deps", "env", "folder"), demo_model=True
    ),
    "acp": RuntimeKind(
        "turngate.drivers.acp.driver:AcpDriver",
        ("env", "home", "profile", *_SANDBOX),
        extra="acp",
        env_templates=True,
        sandboxed=True,  # Agents have ways to read files and run commands that are not tools.
    ),
}

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[tuple(sorted(KINDS))]
