"""`demo/echo`: an offline script, not a language model. It repeats its input, or calls a tool on request."""

import asyncio
import re

from turngate.protocol.content import Content, as_parts, text_of
from turngate.protocol.tools import advertised_name
from turngate.runtime.providers.base import ModelRequest, Pace
from turngate.runtime.providers.reply import Reply

_WORDS_PER_PAUSE = 128
_WORD = re.compile(r"\S+\s*|\s+")
_CALL = re.compile(r"\s*/call\s+([^\s{][^{]*)(.*)", re.DOTALL)
_WRAPPER = re.compile(r"\s*<(context|recap)>.*</\1>\s*", re.DOTALL)


async def stream_echo(request: ModelRequest, reply: Reply, pace: Pace) -> None:
    last = request.messages[-1]
    text = _own_text(last["content"]) if last["role"] == "user" else text_of(last["content"])
    if last["role"] == "user" and (command := _CALL.fullmatch(text)):
        name, arguments = _split(command[1], command[2])
        offered = {tool["function"]["name"] for tool in request.tools}
        call = reply.add_call(None)
        reply.name_call(call, name if name in offered else advertised_name(name))
        reply.add_arguments(call, arguments or "{}")
        reply.finish_reason = "tool_calls"
    else:
        for index, word in enumerate(_WORD.finditer(text), 1):
            reply.add_text(word[0])
            if index % _WORDS_PER_PAUSE == 0:
                await asyncio.sleep(0)
                await pace()
        reply.finish_reason = "stop"
    await pace()


def _split(head: str, rest: str) -> tuple[str, str]:
    """A name may hold spaces when an object follows it. Otherwise it is the first word."""
    if rest:
        return head.strip(), rest.strip()
    name, *arguments = head.split(maxsplit=1)
    return name, "".join(arguments).strip()


def _own_text(content: Content) -> str:
    """The user's words, without the parts that a gateway put before them."""
    parts = as_parts(content)
    while len(parts) > 1 and _WRAPPER.fullmatch(parts[0].get("text", "")):
        parts = parts[1:]
    return text_of(parts)
