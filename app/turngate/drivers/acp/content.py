"""The gateway's content as ACP and MCP blocks, and an agent's own tool calls as the gateway shows them."""

import re
import shlex
from typing import Any

from acp import schema

from turngate.protocol.conversation.parts import Content, ImagePart, as_parts, text_of
from turngate.protocol.jsonio import JsonObject, encode

MAX_SHOWN_CHARACTERS = 64 * 1024
"""The most of a command's output, of each side of a diff, or of a call's raw arguments that is logged."""
MAX_SHOWN_FILES = 32

_NAMES = {
    "execute": "shell",
    "read": "read",
    "search": "find",
    "fetch": "web_fetch",
    **dict.fromkeys(("edit", "delete", "move"), "edit"),
}
"""By ACP's kind of tool. No host tool may have one of these names."""
_MAX_NAME_LENGTH = 64
_SLASH_COMMAND = re.compile(r"[\s\ufeff]*/")


def prompt_blocks(content: Content) -> list[JsonObject]:
    """ACP and MCP have the same blocks for text and images."""
    return [
        {"type": "image", "data": part.base64, "mimeType": part.media_type}
        if isinstance(part, ImagePart)
        else {"type": "text", "text": text_of([part])}
        for part in as_parts(content)
    ]


def message_blocks(content: Content) -> list[JsonObject]:
    """Agents take a leading `/` for a command, which may run a shell. A zero-width space keeps it text."""
    return [
        block | {"text": "\u200b" + block["text"]} if _SLASH_COMMAND.match(block.get("text", "")) else block
        for block in prompt_blocks(content)
    ]


def name_of(call: schema.ToolCallUpdate, first_title: str) -> str:
    """Agents change a call's title as it goes, and the first is the nearest to a name."""
    if _plan_of(call):
        return "todo"
    return _NAMES.get(call.kind or "") or (call.name or first_title or "tool")[:_MAX_NAME_LENGTH]


def arguments_of(call: schema.ToolCallUpdate, cwd: str) -> JsonObject:
    """The same fields for every agent, so that one page can draw them all."""
    if entries := _plan_of(call):
        return {"title": "Plan", "entries": entries}
    given = call.raw_input if isinstance(call.raw_input, dict) else {}
    command, diffs = given.get("command") or given.get("cmd") or call.title, diffs_of(call, cwd)
    places = [_relative(place.path, cwd) for place in call.locations or ()] + [diff["path"] for diff in diffs]
    fields = {
        "command": call.kind == "execute"
        and (shlex.join(map(str, command)) if isinstance(command, list) else command),
        "paths": call.kind != "execute" and list(dict.fromkeys(places))[:MAX_SHOWN_FILES],
        "diffs": diffs,
        "input": len(encode(call.raw_input)) <= MAX_SHOWN_CHARACTERS and call.raw_input,
    }
    return {"title": _cut(call.title or ""), **{key: value for key, value in fields.items() if value}}


def diffs_of(call: schema.ToolCallUpdate, cwd: str) -> list[JsonObject]:
    edits = [it for it in call.content or () if isinstance(it, schema.FileEditToolCallContent)]
    return [
        {
            "path": _relative(it.path, cwd),
            "oldText": it.old_text and _cut(it.old_text),
            "newText": _cut(it.new_text),
        }
        for it in edits[:MAX_SHOWN_FILES]
    ]


def with_output(output: str, meta: JsonObject) -> str:
    """Add the piece of a command's output that an update's `_meta` holds, by a convention of Zed's."""
    piece = meta.get("terminal_output_delta") or meta.get("terminal_output")
    return (
        (output + str(piece.get("data", "")))[-MAX_SHOWN_CHARACTERS:] if isinstance(piece, dict) else output
    )


def result_of(call: schema.ToolCallUpdate, output: str) -> str:
    blocks = (it.content for it in call.content or () if isinstance(it, schema.ContentToolCallContent))
    text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
    return _cut(output or text or _raw_text(call.raw_output))


def _plan_of(call: schema.ToolCallUpdate) -> list[JsonObject]:
    """Some agents send no plan, but only the call that writes their list of things to do."""
    todos = call.raw_input.get("todos") if isinstance(call.raw_input, dict) else None
    if call.kind not in (None, "other", "think") or not isinstance(todos, list):
        return []
    fields = ("content", "priority", "status")
    return [{key: _cut(str(it.get(key, ""))) for key in fields} for it in todos if isinstance(it, dict)]


def _raw_text(output: Any) -> str:
    if isinstance(output, dict):
        found = (output.get(key) for key in ("output", "error"))
        output = next((text for text in found if isinstance(text, str)), output)
    return output if isinstance(output, str) else encode(output).decode() if output else ""


def _relative(path: str, cwd: str) -> str:
    return path.removeprefix(f"{cwd}/")


def _cut(text: str) -> str:
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    half = MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out.]\n{text[-half:]}"
