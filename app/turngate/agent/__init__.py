"""Runs an agent that you already have as a runtime of kind `python`.

The names below are public, and so is `turngate.agent.langchain.SessionTools`. The rest is the host process.
"""

from turngate.agent.context import ToolError, Turn, current

__all__ = ["ToolError", "Turn", "current"]
