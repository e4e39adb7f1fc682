"""How the two provider APIs spell a reply, and which requests they refuse."""

import json
import re

from tests.support.provider_pieces import Reasoning


def _data(record):
    return f"data: {json.dumps(record)}\n\n".encode()


def _blocks(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _unpaired(position, calls, results):
    if len(set(calls)) != len(calls):
        yield f"messages[{position}] repeats a tool call id: {calls}"
    elif sorted(calls, key=str) != sorted(results, key=str):
        yield f"messages[{position}] has tool calls {calls} but the results right after it are {results}"


class OpenAI:
    """One reply on `/v1/chat/completions`."""

    def __init__(self, body, usage):
        self._model = body.get("model")
        self._usage = usage
        self._wants_usage = (body.get("stream_options") or {}).get("include_usage")
        self._calls = 0

    @staticmethod
    def faults(body):
        messages = body["messages"]
        awaited = False
        for position, message in enumerate(messages):
            if message["role"] == "tool":
                if not awaited:
                    yield f"messages[{position}] is a tool result that follows no tool call"
                if any(block["type"] != "text" for block in _blocks(message)):
                    yield f"messages[{position}] is a tool result with more than text in it"
                continue
            calls = [call["id"] for call in message.get("tool_calls") or []]
            awaited = bool(calls)
            if calls:
                following = messages[position + 1 :]
                count = next((n for n, m in enumerate(following) if m["role"] != "tool"), len(following))
                yield from _unpaired(position, calls, [m.get("tool_call_id") for m in following[:count]])

    @staticmethod
    def error(message, code=None):
        return {"error": {"message": message, "type": "scripted_error", "param": None, "code": code}}

    def _envelope(self, kind, choices, **extra):
        head = {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": self._model}
        return {**head, "choices": choices, **extra}

    def _delta(self, delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _data(self._envelope("chat.completion.chunk", [choice]))

    def _usage_record(self):
        return self._usage and {
            "prompt_tokens": self._usage.prompt,
            "completion_tokens": self._usage.completion,
            "total_tokens": self._usage.prompt + self._usage.completion,
            "prompt_tokens_details": {"cached_tokens": self._usage.cached},
        }

    def start(self):
        return self._delta({"role": "assistant", "content": ""})

    def text(self, chunk):
        return self._delta({"content": chunk})

    def reasoning(self, chunk):
        return self._delta({"reasoning_content": chunk})

    def call(self, call_id, name, fragments):
        parts = [{"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": fragment}} for fragment in fragments]
        self._calls += 1
        return b"".join(self._delta({"tool_calls": [{"index": self._calls - 1, **part}]}) for part in parts)

    def stream_error(self, message):
        return _data(self.error(message))

    def end(self, reason):
        closing = self._delta({}, reason)
        if self._usage and self._wants_usage:
            closing += _data(self._envelope("chat.completion.chunk", [], usage=self._usage_record()))
        return closing + b"data: [DONE]\n\n"

    def whole(self, text):
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return self._envelope("chat.completion", [choice], usage=self._usage_record())


STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


class Anthropic:
    """One reply on `/v1/messages`."""

    def __init__(self, body, usage):
        self._model = body.get("model")
        self._usage = usage
        self._index = -1
        self._open = None

    @staticmethod
    def faults(body):
        if not isinstance(body.get("max_tokens"), int):
            yield "max_tokens is required"
        turns = []  # the API joins neighbouring messages of one role
        for position, message in enumerate(body["messages"]):
            blocks = _blocks(message)
            if message["role"] not in ("user", "assistant"):
                yield f"messages[{position}] has the role {message['role']!r}"
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                yield f"messages[{position}] has empty content or a blank text block"
            if turns and turns[-1][1] == message["role"]:
                turns[-1][2].extend(blocks)
            else:
                turns.append((position, message["role"], list(blocks)))
        calls, called_at = [], 0
        for position, _, blocks in [*turns, (None, None, [])]:
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            yield from _unpaired(called_at, calls, results)
            if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
                yield f"messages[{position}] has other content before a tool result"
            calls, called_at = [block["id"] for block in blocks if block["type"] == "tool_use"], position
            if not all(re.fullmatch(r"[A-Za-z0-9_-]+", call) for call in calls):
                yield f"messages[{position}] has a tool call id with a character that is not allowed: {calls}"

    @staticmethod
    def error(message, code=None):
        return {"type": "error", "error": {"type": code or "api_error", "message": message}}

    @staticmethod
    def _event(kind, **fields):
        return f"event: {kind}\n".encode() + _data({"type": kind, **fields})

    def _delta(self, kind, **fields):
        return self._event("content_block_delta", index=self._index, delta={"type": kind, **fields})

    def _close(self):
        kind, self._open = self._open, None
        signature = (
            self._delta("signature_delta", signature=Reasoning.SIGNATURE) if kind == "thinking" else b""
        )
        return signature + self._event("content_block_stop", index=self._index) if kind else b""

    def _enter(self, kind, **fields):
        if self._open == kind:
            return b""
        closing = self._close()
        self._open = kind
        self._index += 1
        block = {"type": kind, **fields}
        return closing + self._event("content_block_start", index=self._index, content_block=block)

    def _message(self, content, stop_reason, output_tokens):
        message = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": self._model}
        if self._usage:
            message["usage"] = {
                "input_tokens": self._usage.prompt - self._usage.cached,
                "cache_read_input_tokens": self._usage.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": output_tokens,
            }
        return {**message, "content": content, "stop_reason": stop_reason, "stop_sequence": None}

    def start(self):
        return self._event("message_start", message=self._message([], None, 1)) + self._event("ping")

    def text(self, chunk):
        return self._enter("text", text="") + self._delta("text_delta", text=chunk)

    def reasoning(self, chunk):
        return self._enter("thinking", thinking="", signature="") + self._delta(
            "thinking_delta", thinking=chunk
        )

    def call(self, call_id, name, fragments):
        opening = self._enter("tool_use", id=call_id, name=name, input={})
        deltas = b"".join(self._delta("input_json_delta", partial_json=fragment) for fragment in fragments)
        return opening + deltas + self._close()

    def stream_error(self, message):
        return b"event: error\n" + _data(self.error(message))

    def end(self, reason):
        delta = {"stop_reason": STOP_REASONS.get(reason, reason), "stop_sequence": None}
        usage = {"usage": {"output_tokens": self._usage.completion}} if self._usage else {}
        return (
            self._close() + self._event("message_delta", delta=delta, **usage) + self._event("message_stop")
        )

    def whole(self, text):
        return self._message(
            [{"type": "text", "text": text}], "end_turn", self._usage and self._usage.completion
        )
