"""`demo/echo`: an offline script, not a language model.

It repeats its input, calls a tool on request, and has lines for the console's suggestions.
"""

import asyncio
import re

from turngate.protocol.conversation.messages import UserMessage
from turngate.protocol.conversation.parts import Content, as_parts, text_of
from turngate.protocol.conversation.tagged_text import NOTE_TAG
from turngate.protocol.tools import advertised_name
from turngate.runtime.providers.apis.console_tour import SECONDS_PER_WORD, Line, tour_line
from turngate.runtime.providers.base import Backpressure, CompletionRequest
from turngate.runtime.providers.response import ResponseBuilder

_WORDS_PER_PAUSE = 128
_WORD = re.compile(r"\S+\s*|\s+")
_CALL = re.compile(r"\s*/call\s+([^\s{][^{]*)(.*)", re.DOTALL)
_WRAPPER = re.compile(rf"\s*<(context|recap|{NOTE_TAG})>.*</\1>\s*", re.DOTALL)


async def stream_echo(
    request: CompletionRequest, response: ResponseBuilder, backpressure: Backpressure
) -> None:
    messages = request.messages[:-2] if request.cut_answer else request.messages
    last = messages[-1]
    prompt = next(
        (_own_text(each.content) for each in reversed(messages) if isinstance(each, UserMessage)), ""
    )
    toured = tour_line(prompt, last, response.tool_names)
    line = toured or (_answer(prompt) if isinstance(last, UserMessage) else Line(text_of(last.content)))
    for index, word in enumerate(_WORD.finditer(line.text, len(request.cut_answer)), 1):
        response.add_text(word[0])
        if toured or index % _WORDS_PER_PAUSE == 0:
            await asyncio.sleep(SECONDS_PER_WORD if toured else 0)
            await backpressure()
    if line.tool:
        call = response.add_call(None)
        response.name_call(
            call, line.tool if line.tool in response.tool_names else advertised_name(line.tool)
        )
        response.add_arguments(call, line.arguments or "{}")
    response.finish_reason = "tool_calls" if line.tool else "stop"
    await backpressure()


def _answer(prompt: str) -> Line:
    command = _CALL.fullmatch(prompt)
    return Line("", *_split(command[1], command[2])) if command else Line(prompt)


def _split(head: str, rest: str) -> tuple[str, str]:
    """A name may hold spaces when an object follows it. Otherwise it is the first word."""
    if rest:
        return head.strip(), rest.strip()
    name, *arguments = head.split(maxsplit=1)
    return name, "".join(arguments).strip()


def _own_text(content: Content) -> str:
    """The user's words, without the parts that a gateway put before them."""
    parts = as_parts(content)
    while len(parts) > 1 and _WRAPPER.fullmatch(text_of(parts[:1])):
        parts = parts[1:]
    return text_of(parts)
