"""How the three provider APIs spell a reply."""

import itertools
import json

from tests.support.provider_pieces import Reasoning

_item_numbers = itertools.count(1)


def _data(record):
    return f"data: {json.dumps(record)}\n\n".encode()


class OpenAI:
    """One reply on `/v1/chat/completions`."""

    def __init__(self, body, usage):
        self._model = body.get("model")
        self._usage = usage
        self._wants_usage = (body.get("stream_options") or {}).get("include_usage")
        self._calls = 0

    @staticmethod
    def error(message, code=None):
        return {"error": {"message": message, "type": "scripted_error", "param": None, "code": code}}

    def _envelope(self, kind, choices, **extra):
        head = {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": self._model}
        return {**head, "choices": choices, **extra}

    def _delta(self, delta, finish=None, **extra):
        choice = {"index": 0, "delta": delta, "finish_reason": finish, **extra}
        return _data(self._envelope("chat.completion.chunk", [choice]))

    def _usage_record(self):
        return self._usage and {
            "prompt_tokens": self._usage.prompt,
            "completion_tokens": self._usage.completion,
            "total_tokens": self._usage.prompt + self._usage.completion,
            "prompt_tokens_details": {
                "cached_tokens": self._usage.cached,
                **({"cache_write_tokens": self._usage.cache_write} if self._usage.cache_write else {}),
            },
            "completion_tokens_details": {"reasoning_tokens": self._usage.reasoning},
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

    def end(self, reason, detail):
        closing = self._delta({}, reason, **({"native_finish_reason": detail} if detail else {}))
        if self._usage and self._wants_usage:
            closing += _data(self._envelope("chat.completion.chunk", [], usage=self._usage_record()))
        return closing + b"data: [DONE]\n\n"

    def whole(self, text):
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return self._envelope("chat.completion", [choice], usage=self._usage_record())


STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}


class Anthropic:
    """One reply on `/v1/messages`."""

    def __init__(self, body, usage):
        self._model = body.get("model")
        self._usage = usage
        self._index = -1
        self._open = None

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
                "input_tokens": self._usage.prompt - self._usage.cached - self._usage.cache_write,
                "cache_read_input_tokens": self._usage.cached,
                "cache_creation_input_tokens": self._usage.cache_write,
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

    def end(self, reason, detail):
        delta = {"stop_reason": STOP_REASONS.get(reason, reason), "stop_sequence": None}
        if detail:
            delta["stop_details"] = {"type": "refusal", "category": None, "explanation": detail}
        usage = {"usage": {"output_tokens": self._usage.completion}} if self._usage else {}
        if usage and self._usage.reasoning:
            usage["usage"]["output_tokens_details"] = {"thinking_tokens": self._usage.reasoning}
        return (
            self._close() + self._event("message_delta", delta=delta, **usage) + self._event("message_stop")
        )

    def whole(self, text):
        return self._message(
            [{"type": "text", "text": text}], "end_turn", self._usage and self._usage.completion
        )


class Responses:
    """One reply on `/v1/responses`."""

    error = staticmethod(OpenAI.error)

    def __init__(self, body, usage):
        self._body = body
        self._usage = usage
        self._numbers = itertools.count()
        self._output = []
        self._open = None  # the type of the open item, and the pieces of its text

    def _event(self, kind, **fields):
        record = {"type": kind, "sequence_number": next(self._numbers), **fields}
        return f"event: {kind}\n".encode() + _data(record)

    def _item_event(self, kind, **fields):
        place = {"item_id": self._output[-1]["id"], "output_index": len(self._output) - 1}
        return self._event(f"response.{kind}", **place, **fields)

    def _response(self, status, **fields):
        head = {
            "id": "resp_scripted",
            "object": "response",
            "created_at": 1,
            "model": self._body.get("model"),
        }
        tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        return {**head, **tools, "status": status, "output": self._output, **fields}

    def _usage_record(self):
        usage = self._usage
        return usage and {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.completion,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.prompt + usage.completion,
        }

    def _add(self, kind, prefix, **fields):
        closing = self._close()
        item = {"type": kind, "id": f"{prefix}_{next(_item_numbers)}", "status": "in_progress", **fields}
        self._output.append(item)
        self._open = kind, []
        return closing + self._event(
            "response.output_item.added", output_index=len(self._output) - 1, item=item
        )

    def _close(self):
        if not self._open:
            return b""
        (kind, pieces), item, self._open = self._open, self._output[-1], None
        text, item["status"] = "".join(pieces), "completed"
        if kind == "message":
            item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
            done = self._item_event("output_text.done", content_index=0, text=text, logprobs=[])
        elif kind == "reasoning":
            item["summary"] = [{"type": "summary_text", "text": text}]
            if "reasoning.encrypted_content" in self._body.get("include", ()):
                item["encrypted_content"] = Reasoning.SIGNATURE
            done = self._item_event("reasoning_summary_text.done", summary_index=0, text=text)
        else:
            item["arguments"] = text
            done = self._item_event("function_call_arguments.done", arguments=text)
        return done + self._event("response.output_item.done", output_index=len(self._output) - 1, item=item)

    def _delta(self, kind, chunk, **fields):
        self._open[1].append(chunk)
        return self._item_event(f"{kind}.delta", delta=chunk, **fields)

    def start(self):
        return self._event("response.created", response=self._response("in_progress"))

    def text(self, chunk):
        opening = b""
        if not self._open or self._open[0] != "message":
            opening = self._add("message", "msg", role="assistant", content=[])
            part = {"type": "output_text", "text": "", "annotations": []}
            opening += self._item_event("content_part.added", content_index=0, part=part)
        return opening + self._delta("output_text", chunk, content_index=0, logprobs=[])

    def reasoning(self, chunk):
        opening = b""
        if not self._open or self._open[0] != "reasoning":
            opening = self._add("reasoning", "rs", summary=[])
            part = {"type": "summary_text", "text": ""}
            opening += self._item_event("reasoning_summary_part.added", summary_index=0, part=part)
        return opening + self._delta("reasoning_summary_text", chunk, summary_index=0)

    def call(self, call_id, name, fragments):
        """A tool in a namespace is named `namespace/name`."""
        namespace, _, name = name.rpartition("/")
        named = {"name": name, "namespace": namespace} if namespace else {"name": name}
        opening = self._add("function_call", "fc", call_id=call_id, arguments="", **named)
        deltas = b"".join(self._delta("function_call_arguments", fragment) for fragment in fragments)
        return opening + deltas + self._close()

    def stream_error(self, message):
        return self._event("error", code=None, message=message, param=None)

    def end(self, reason, detail):
        closing = self._close()
        cause = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reason)
        status, details = ("incomplete", {"reason": cause}) if cause else ("completed", None)
        response = self._response(status, incomplete_details=details, usage=self._usage_record())
        return closing + self._event(f"response.{status}", response=response)

    def whole(self, text):
        self.text(text)
        self._close()
        return self._response("completed", usage=self._usage_record())
