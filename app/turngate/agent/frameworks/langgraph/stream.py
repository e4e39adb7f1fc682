"""Reports what a graph streams. A model's output is an answer once a node adds it to `messages`."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Overwrite

from turngate.agent.adapter import Run
from turngate.agent.checkpoints import State
from turngate.agent.continuation import Continuation
from turngate.agent.frameworks.langgraph.state import call_of, dump_state
from turngate.protocol.events import TokenUsage
from turngate.runtime.agent.requests import ToolReply
from turngate.runtime.providers.response import INCOMPLETE_REASONS

Graph = Pregel[Any, Any, Any, Any]


class ModelCallMarker(asyncio.Event):
    """`SessionTools` streams one before each model call, and waits. It is set once the stream reaches it."""

    def __init__(self, *, resumable: bool) -> None:
        super().__init__()
        self.resumable = resumable
        self.cut: Continuation | None = None


class GraphStream:
    def __init__(self, run: Run, graph: Graph, saver: InMemorySaver) -> None:
        self.output: Any = None
        """The structured response that this run gave, if any."""
        self._recorder, self._host = run.recorder, run.host
        self._graph, self._serde = graph, saver.serde
        self._usage = UsageMetadataCallbackHandler()
        self._values: dict[str, Any] = {}
        self._seen: dict[object, object] = {}
        """Each message that has been in a state or an update, by its id or else by its identity."""
        self._streaming: str | None = None
        """The id of the message whose deltas are shown. Those of parallel branches are shown whole."""
        self._shown: set[str | None] = set()
        self._hidden: set[str | None] = set()
        self._calls: dict[int | None, tuple[str, str]] = {}
        self._asked = False
        """Whether the graph's own model is answering, and not one that a hook or a subgraph has called."""
        self._depth = 0
        """How deep the subgraph is that gave the last answer."""

    def state(self, *added: BaseMessage) -> State:
        kept = {
            name: value
            for name, value in self._values.items()
            if name in self._graph.channels
            and not isinstance(self._graph.channels[name], EphemeralValue | UntrackedValue)
        }
        return dump_state(kept | {"messages": [*kept.get("messages", ()), *added]}, self._serde)

    async def follow(self, given: Any, config: RunnableConfig, context: Any) -> None:
        parts: Any = self._graph.astream(
            given,
            config | {"callbacks": [self._usage]},
            context=context,
            stream_mode=["messages", "updates", "values", "custom"],
            subgraphs=True,
            durability="exit",
            version="v2",
        )
        try:
            async with contextlib.aclosing(parts):
                async for part in parts:
                    await self._report(part["type"], len(part["ns"]), part["data"])
        finally:
            self._report_usage()

    async def _report(self, mode: str, depth: int, data: Any) -> None:
        inside_a_tool = bool(self._recorder.open_calls) and depth > self._depth
        if mode == "custom" and isinstance(data, asyncio.Event):
            if isinstance(data, ModelCallMarker) and depth == 0:
                data.cut, self._asked = self._recorder.begin_request(self.state), True
                if not data.resumable:
                    await self._host.forbid_resuming()
            data.set()
        elif mode == "values":
            values = data if isinstance(data, dict) else vars(data)
            self._seen |= {_identity(message): message for message in values.get("messages") or ()}
            self._values = values if depth == 0 else self._values
        elif mode == "messages" and isinstance(data[0], AIMessageChunk) and not self._recorder.open_calls:
            await self._report_chunk(data[0])
        elif mode == "updates" and not inside_a_tool:
            for update in _updates(data):
                self.output = update.get("structured_response") or self.output
                for message in self._new_messages(update.get("messages")):
                    await self._report_message(message, depth)

    def _new_messages(self, given: Any) -> Iterator[BaseMessage]:
        given = given.value if isinstance(given, Overwrite) else given
        for message in given if isinstance(given, list) else [given] if given else []:
            if _identity(message) not in self._seen:
                self._seen[_identity(message)] = message
                yield from convert_to_messages([message])

    async def _report_chunk(self, chunk: AIMessageChunk) -> None:
        if chunk.id in self._hidden or self._streaming not in (None, chunk.id):
            self._hidden.add(chunk.id)
            return
        self._streaming = None if chunk.chunk_position == "last" else chunk.id
        if text := str(chunk.text):
            if not self._asked and chunk.id not in self._shown:
                self._recorder.begin_round()
                self._recorder.no_resume()
            self._shown.add(chunk.id)
        for block in chunk.content_blocks:
            if block["type"] == "reasoning":
                await self._recorder.reasoning(block.get("reasoning", ""))
        await self._recorder.text(text)
        for piece in chunk.tool_call_chunks:
            if piece["id"] and piece["name"]:
                self._calls[piece["index"]] = piece["id"], piece["name"]
            if call := self._calls.get(piece["index"]):
                await self._recorder.call_delta(*call, piece["args"] or "")

    async def _report_message(self, message: BaseMessage, depth: int) -> None:
        if isinstance(message, ToolMessage):
            self._recorder.result(
                message.tool_call_id, ToolReply(str(message.text), message.status == "error")
            )
        elif isinstance(message, AIMessage):
            self._report_usage()
            self._depth, self._asked = depth, False
            reason = message.response_metadata.get("finish_reason")
            self._recorder.finish_reason = reason if reason in INCOMPLETE_REASONS else "stop"
            calls = [call_of(call) for call in message.tool_calls]
            # A subgraph's messages reach the graph's own state only when the subgraph ends.
            state = self.state(message) if depth == 0 else None
            if message.id in self._shown:
                self._recorder.end_stream(calls, state)
            else:
                await self._recorder.answer(str(message.text), calls, state)
            await self._host.commit_answer()

    def _report_usage(self) -> None:
        total = TokenUsage()
        for usage in list(self._usage.usage_metadata.values()):
            read, written = usage.get("input_token_details", {}), usage.get("output_token_details", {})
            total += TokenUsage(
                *(usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]),
                *(read.get("cache_read"), read.get("cache_creation"), written.get("reasoning")),
            )
        self._recorder.usage_so_far(total)


def _identity(message: Any) -> object:
    return getattr(message, "id", None) or id(message)


def _updates(by_node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A node that writes several times has a list of updates."""
    for written in by_node.values():
        yield from (
            it for it in (written if isinstance(written, list) else [written]) if isinstance(it, dict)
        )
