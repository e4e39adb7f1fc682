"""Hosts an async generator function, which takes the turn and yields text."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncGenerator, Callable

from turngate.agent.adapter import FrameworkAdapter, Run
from turngate.agent.context import Turn
from turngate.protocol.conversation.messages import ToolCallPart
from turngate.protocol.errors import StartupError
from turngate.runtime.agent.requests import ToolReply


class FunctionAdapter(FrameworkAdapter):
    framework = "function"
    takes_images = False
    can_resume = False

    def __init__(self, function: Callable[[Turn], AsyncGenerator[object, None]]) -> None:
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise StartupError("the function must take one argument, the turn") from None
        self._function = function

    async def run(self, run: Run) -> None:
        one_round = asyncio.Lock()

        async def run_tool(call: ToolCallPart) -> ToolReply:
            """Each call ends a round, and a history allows nothing between a call and its result."""
            async with one_round:
                await run.recorder.answer(calls=[call])
                return await run.host.run_tool(call)

        run.turn.run_tool = run_tool
        async with contextlib.aclosing(self._function(run.turn)) as pieces:
            async for piece in pieces:
                if not isinstance(piece, str):
                    raise TypeError(f"the agent must yield str, and yielded {type(piece).__name__}")
                async with one_round:
                    await run.recorder.text(piece)
                await asyncio.sleep(0)  # A function that never waits must still let other turns run.
