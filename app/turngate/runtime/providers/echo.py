"""`demo/echo`: an offline script, not a language model. It repeats its input, or calls a tool on request."""

import asyncio
import re

from turngate.protocol.messages import UserMessage
from turngate.protocol.parts import Content, as_parts, text_of
from turngate.protocol.tagged_text import NOTE_TAG
from turngate.protocol.tools import advertised_name
from turngate.runtime.providers.base import Backpressure, ModelRequest
from turngate.runtime.providers.response import ResponseBuilder

_WORDS_PER_PAUSE = 128
_WORD = re.compile(r"\S+\s*|\s+")
_CALL = re.compile(r"\s*/call\s+([^\s{][^{]*)(.*)", re.DOTALL)
_WRAPPER = re.compile(rf"\s*<(context|recap|{NOTE_TAG})>.*</\1>\s*", re.DOTALL)


async def stream_echo(request: ModelRequest, response: ResponseBuilder, backpressure: Backpressure) -> None:
    last = request.messages[-3 if request.cut_answer else -1]
    text = _own_text(last.content) if isinstance(last, UserMessage) else text_of(last.content)
    if isinstance(last, UserMessage) and (command := _CALL.fullmatch(text)):
        name, arguments = _split(command[1], command[2])
        call = response.add_call(None)
        response.name_call(call, name if name in response.tool_names else advertised_name(name))
        response.add_arguments(call, arguments or "{}")
        response.finish_reason = "tool_calls"
    else:
        for index, word in enumerate(_WORD.finditer(text, len(request.cut_answer)), 1):
            response.add_text(word[0])
            if index % _WORDS_PER_PAUSE == 0:
                await asyncio.sleep(0)
                await backpressure()
        response.finish_reason = "stop"
    await backpressure()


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
