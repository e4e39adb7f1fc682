"""Hosts a compiled LangGraph graph whose state has `messages`.

Each run gets a checkpointer in memory, filled from the session's history. It lasts only for the run's pauses.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import pydantic_core
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from turngate.agent.adapter import FrameworkAdapter, Run
from turngate.agent.frameworks.langgraph.interrupts import InterruptResolver
from turngate.agent.frameworks.langgraph.state import from_chat, load_state
from turngate.agent.frameworks.langgraph.stream import Graph, GraphStream
from turngate.protocol.errors import StartupError
from turngate.protocol.jsonio import JsonObject

CURRENT_RUN: ContextVar[Run] = ContextVar("run")
_TAKES_TOOLS = "turngate_session_tools"
"""The key that `langchain.SessionTools` adds to a graph's state."""


class LangGraphAdapter(FrameworkAdapter):
    framework = "langgraph"
    takes_edits = True

    def __init__(self, graph: Graph) -> None:
        if "messages" not in graph.channels:
            raise StartupError("the graph's state needs a `messages` key, which gets each input")
        graphs = [graph, *(it for _, it in graph.get_subgraphs(recurse=True) if isinstance(it, Pregel))]
        self.takes_tools = any(_TAKES_TOOLS in each.channels for each in graphs)
        # Only in a graph of `create_agent` itself is it known which node comes after a tool's result.
        self.can_resume = _TAKES_TOOLS in graph.channels
        self._graph = graph
        self.deps_type = graph.context_schema
        self._schemas = dict(schema for each in graphs for schema in _tool_schemas(each))

    async def run(self, run: Run) -> None:
        CURRENT_RUN.set(run)
        own = self._graph.checkpointer
        saver = InMemorySaver(serde=own.serde if isinstance(own, BaseCheckpointSaver) else None)
        graph = self._graph.copy({"checkpointer": saver})
        stream = GraphStream(run, graph, saver)
        config: RunnableConfig = {"configurable": {"thread_id": run.turn.session_id, "checkpoint_ns": ""}}
        given = await self._restore(run, graph, saver, config)
        while True:
            await stream.follow(given, config, run.deps)
            snapshot = await graph.aget_state(config)
            interrupts = InterruptResolver(run, self._schemas)
            if snapshot.interrupts:
                given = await interrupts.resume_command(snapshot)
            elif not snapshot.next:
                break
            elif await interrupts.pass_breakpoint(snapshot):
                given = None
            else:
                return
        output = pydantic_core.to_json(stream.output, serialize_unknown=True) if stream.output else b""
        await run.recorder.finish(stream.state(), output.decode())

    async def _restore(self, run: Run, graph: Graph, saver: InMemorySaver, config: RunnableConfig) -> Any:
        """Put the conversation in the checkpointer, and return the graph's input."""
        checkpoints = run.recorder.checkpoints
        values = load_state(checkpoints.state, saver.serde)
        later = [from_chat(message) for message in checkpoints.later]
        earlier = values["messages"] = [*values.get("messages", ()), *later[:-1]]
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"] = values
        versions = checkpoint["channel_versions"] = dict.fromkeys(values, saver.get_next_version(None, None))
        await saver.aput(config, checkpoint, {"source": "update", "step": 0, "parents": {}}, versions)
        replaces = isinstance(graph.channels["messages"], LastValue)
        update = {"messages": [*earlier, *later[-1:]] if replaces else later[-1:]}
        if not run.resumed:
            return update
        await graph.aupdate_state(config, update, as_node="tools")
        return None


def _tool_schemas(graph: Graph) -> Iterator[tuple[str, JsonObject]]:
    """The parameters of the tools in the graph's tool nodes, against which an edit is checked."""
    for node in graph.nodes.values():
        for name, tool in getattr(node.bound, "tools_by_name", {}).items():
            yield name, convert_to_openai_tool(tool)["function"]["parameters"]
