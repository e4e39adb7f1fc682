"""The conversation as the AI SDK's `UIMessage`s, with the ids that the page and the stream gave them."""

import contextlib
import re
from itertools import groupby

from turngate.api.adapters.ai_sdk.content import sdk_parts, shown_output
from turngate.protocol import views
from turngate.protocol.conversation.messages import ERROR_PREFIX
from turngate.protocol.conversation.parts import Content, load_content, text_of
from turngate.protocol.conversation.reducer import TurnReducer, declared_name
from turngate.protocol.conversation.transcript import (
    DENIED,
    DENIED_BY_USER,
    NOT_APPROVED_IN_TIME,
    LoggedCall,
    StreamedText,
    ToolOutput,
)
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, encode, parse
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.protocol.log_events import RequestAnswer
from turngate.sessions.commands.posted_messages import Prompt, split_input
from turngate.sessions.log.archive import LONG_TURN_FRAMES
from turngate.sessions.machine.turn_records import EndedTurn
from turngate.sessions.session import Session

_STEP_START = {"type": "step-start"}
_DENIAL = re.compile(f"tool '[^']*' (?:{NOT_APPROVED_IN_TIME}|{DENIED_BY_USER}(?:: (.*))?)", re.DOTALL)
"""Chat form has only what the model was told."""


async def read_chat(session: Session, before: int | None, limit: int, handed: set[str]) -> views.ChatPage:
    """The newest `limit` turns that began before that `seq`, in about one frame's bytes.

    `handed` has the requests that a page was given to run, and that no stream will give again.
    """
    messages: list[JsonObject] = []
    turns = size = cursor = 0
    running = session.active_turn
    async for span in session.turn_spans(before):  # newest first
        if turns == limit or size >= MAX_MESSAGE_BYTES:
            return views.ChatPage(messages, str(cursor) if cursor else None)
        is_running = bool(running and running.id == span.id)
        found = await _span_messages(session, span, handed, is_running=is_running)
        messages[:0] = found
        turns, size, cursor = turns + 1, size + len(encode(found)), span.first_seq
    return views.ChatPage(messages, None)


async def _span_messages(
    session: Session, span: EndedTurn, handed: set[str], *, is_running: bool
) -> list[JsonObject]:
    """Chat form is quick to read, and all that an inherited turn has. But only the log has the calls' ids."""
    is_stored = not span.id or (span.frames >= LONG_TURN_FRAMES and not is_running)
    stored = await session.messages_of(span) if is_stored else []
    if span.id and (not stored or any("tool_calls" in message for message in stored)):
        return await _turn_messages(session, await session.reduce(span), handed)
    turns = groupby(stored, lambda message: message["turnId"])
    return [shown for _, turn in turns for shown in await _from_chat_form(session, list(turn))]


async def _turn_messages(session: Session, turn: TurnReducer, handed: set[str]) -> list[JsonObject]:
    """A running turn's answer is left to the resumed stream, unless it waits for a person."""
    found = [] if turn.origin else await _inputs(session, turn.turn_id, turn.input)
    waiting = [call for call in turn.pending.values() if call.needs_approval or call.request_id in handed]
    if turn.ending is None and not waiting:
        return found
    parts: list[JsonObject] = []
    for _, round_parts in groupby(turn.parts, lambda part: part.round):
        step = [shown for part in round_parts if (shown := _answer_part(part, waiting))]
        parts += [_STEP_START, *step] if step else []
    note, ending = text_of(turn.input) if turn.origin else None, turn.ending
    detail, error = (ending.finish_detail or None, ending.error) if ending else (None, None)
    return found + _answer(turn.turn_id, parts, note, detail, error)


def _answer_part(part: StreamedText | LoggedCall, waiting: list[LoggedCall]) -> JsonObject | None:
    if isinstance(part, StreamedText):
        return _text_part(part.kind, text) if (text := part.take()) else None
    return _call_part(part) if part.output or part in waiting else None


def _call_part(call: LoggedCall) -> JsonObject:
    part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.args}
    if call.output is None and call.needs_approval:
        return part | {"state": "approval-requested", "approval": {"id": call.request_id}}
    if call.output is None:
        return part | {"state": "input-available"}
    part["providerExecuted"] = True  # The page has nothing to post for it.
    if call.denied:
        reason = {"reason": call.answer.reason} if call.answer and call.answer.reason else {}
        approval = {"id": call.request_id, "approved": False, **reason}
        return part | {"state": "output-denied", "approval": approval}
    if call.output.is_error:
        return part | {"state": "output-error", "errorText": text_of(call.output.content)}
    return part | {"state": "output-available", "output": shown_output(call)}


def _text_part(kind: str, text: str) -> JsonObject:
    return {"type": kind, "text": text, "state": "done"}


async def _inputs(session: Session, turn_id: str, content: Content) -> list[JsonObject]:
    prompts = split_input(content, await session.posted_turn(turn_id)) or [
        Prompt(f"{turn_id}-input", content)
    ]
    return [{"id": name, "role": "user", "parts": sdk_parts(parts)} for name, parts in prompts]


def _answer(
    turn_id: str, parts: list[JsonObject], note: str | None, finish_detail: str | None, error: str | None
) -> list[JsonObject]:
    given = {"applicationNote": note, "finishDetail": finish_detail, "error": error}
    metadata = {key: value for key, value in given.items() if value}
    if not parts and not metadata:
        return []
    # The SDK's own schema refuses a message without parts.
    answer: JsonObject = {"id": turn_id, "role": "assistant", "parts": parts or [_STEP_START]}
    return [answer | {"metadata": metadata} if metadata else answer]


async def _from_chat_form(session: Session, messages: list[JsonObject]) -> list[JsonObject]:
    """One ended turn. Its calls get new ids."""
    first, last = messages[0], messages[-1]
    content = load_content(first["content"] or "")
    note = text_of(content) if "origin" in first else None
    asked = first["role"] == "user" and note is None
    parts: list[JsonObject] = []
    calls: dict[str, JsonObject] = {}
    for message in messages:
        if message["role"] == "assistant":
            texts = {"reasoning": message.get("reasoning_content"), "text": message["content"]}
            parts += [_STEP_START, *(_text_part(kind, text) for kind, text in texts.items() if text)]
            calls = {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        elif message["role"] == "tool" and (function := calls.get(message["tool_call_id"])):
            parts.append(_call_part(_inherited_call(session, function, message)))
    found = await _inputs(session, first["turnId"], content) if asked else []
    return found + _answer(first["turnId"], parts, note, last.get("finishDetail"), last.get("error"))


def _inherited_call(session: Session, function: JsonObject, result: JsonObject) -> LoggedCall:
    args = function["arguments"]
    with contextlib.suppress(TurngateError):
        args = parse(args.encode())
    call = LoggedCall(0, result["tool_call_id"], function["name"], args)
    call.id = f"{result['turnId']}-{result['id']}"
    call.name = declared_name(function["name"], session.config.offered)
    content = load_content(result["content"])
    if result["isError"]:
        content = text_of(content).removeprefix(ERROR_PREFIX)
    call.output = ToolOutput(content, result["isError"])
    if result["isError"] and (denial := _DENIAL.fullmatch(text_of(content))):
        call.output, call.request_id, call.answer = DENIED, call.id, RequestAnswer(reason=denial[1])
    return call
