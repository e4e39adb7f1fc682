"""Checks the final answer of a turn that has an output schema.

The host applies the schema, because a user's schema can be slow, and this process serves many users.
"""

import asyncio
import re

import msgspec

from turngate.protocol.conversation.messages import MAX_ARGUMENT_DEPTH
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.events import OutputCheck
from turngate.protocol.jsonio import decode, encode, scrub, too_deep
from turngate.protocol.limits import MAX_OUTPUT_BYTES
from turngate.runtime.agent.requests import ToolReply
from turngate.runtime.agent.session import TurnContext

MAX_CORRECTIONS = 2
"""How often the model is asked to correct its answer."""
_FENCED = re.compile(rb"```[A-Za-z]{0,8}(.*)```", re.DOTALL)


async def output_problem(context: TurnContext, answer: str) -> str | None:
    """What is wrong with the answer, or None."""
    data = scrub(answer.strip().encode())
    if len(data) > MAX_OUTPUT_BYTES:
        return f"it is over {MAX_OUTPUT_BYTES} bytes"
    if fenced := _FENCED.fullmatch(data):
        data = fenced[1]
    if too_deep(data, MAX_ARGUMENT_DEPTH):
        return "it is nested too deeply"
    try:
        output = msgspec.Raw(encode(decode(data)))
    except msgspec.DecodeError as error:
        return f"it is not JSON ({error})"
    verdicts: asyncio.Queue[ToolReply] = asyncio.Queue(1)
    request_id = context.runtime.tool_requests.open(verdicts.put_nowait)
    try:
        context.emit(OutputCheck(request_id, output))
        verdict = await verdicts.get()
    finally:
        context.runtime.tool_requests.withdraw(request_id)
    return text_of(verdict.content) if verdict.is_error else None
