"""A real gateway on a scripted model, for an application's tests. `docs/guides/testing.md` is its manual."""

from turngate.testing.runner import RunningGateway, gateway
from turngate.testing.scripted_model import ScriptError, call

__all__ = ["RunningGateway", "ScriptError", "call", "gateway"]
