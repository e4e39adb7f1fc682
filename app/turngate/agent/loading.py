"""Imports an agent, and finds the adapter for its framework."""

import inspect
import os
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from turngate.agent.adapter import FrameworkAdapter
from turngate.agent.context import Turn
from turngate.protocol.errors import StartupError

_ADAPTERS = {
    "pydantic_ai.agent:AbstractAgent": "turngate.agent.frameworks.pydantic_ai:PydanticAdapter",
    "agents.agent:Agent": "turngate.agent.frameworks.openai_agents.adapter:OpenAIAgentsAdapter",
    "langgraph.pregel:Pregel": "turngate.agent.frameworks.langgraph.adapter:LangGraphAdapter",
}
"""By the class of the agent. A framework is never imported unless the agent's module has imported it."""

_NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
"""These turn off what would otherwise contact a framework's vendor unasked."""


def load_agent(reference: str, deps: str | None) -> FrameworkAdapter:
    """Both are `module:name`, found from the working folder. Raises whatever a module raises."""
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    sys.path.insert(0, os.getcwd())
    agent = resolve_name(reference)
    adapter: FrameworkAdapter = resolve_name(_adapter_for(agent))(agent)
    adapter.make_deps = resolve_name(deps) if deps else _default_deps(adapter.deps_type)
    if not _accepts(adapter.make_deps, Turn):
        raise StartupError(f"deps = '{deps}' must name a function that takes one argument, the turn")
    return adapter


def _default_deps(kind: Any) -> Callable[[Turn], Any]:
    if kind in (None, type(None), object, Any, Turn):
        return lambda turn: turn if kind is Turn else None
    if not _accepts(kind):
        raise StartupError(
            f"its tools expect a {getattr(kind, '__name__', kind)}, which needs arguments; "
            'set deps = "module:name" to a function that takes the turn and returns one'
        )
    return lambda turn: kind()


def _accepts(function: Any, *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _adapter_for(agent: object) -> str:
    for kind, adapter in _ADAPTERS.items():
        if kind.partition(":")[0] in sys.modules and isinstance(agent, resolve_name(kind)):
            return adapter
    if inspect.isasyncgenfunction(agent):
        return "turngate.agent.frameworks.function:FunctionAdapter"
    raise StartupError(
        f"it is of type {type(agent).__name__}, but must be a Pydantic AI Agent, an OpenAI Agents SDK Agent, "
        "a compiled LangGraph graph, or an `async def` function that yields text"
    )
