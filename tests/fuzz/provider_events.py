"""Events of each provider API, and the keys and values with which the fuzzer spoils them."""

import json
from typing import Any

_ERROR = {"message": "no", "type": "overloaded_error", "code": 503, "details": [{"retryDelay": "2s"}]}


def _choice(**fields: Any) -> dict[str, Any]:
    return {"choices": [{"index": 0, **fields}]}


def _call(index: int, call_id: str | None, name: str | None, arguments: str) -> dict[str, Any]:
    call = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    return _choice(delta={"tool_calls": [call]})


def _block(stage: str, index: int, **piece: Any) -> dict[str, Any]:
    key = "content_block" if stage == "start" else "delta"
    return {"type": f"content_block_{stage}", "index": index, key: piece}


def _delta(kind: str, index: int, delta: str) -> dict[str, Any]:
    return {"type": f"response.{kind}.delta", "output_index": index, "item_id": f"i{index}", "delta": delta}


_TEXTS = ("Hello", "<think>", "</think> so")
_USAGE = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
_ITEMS = [
    {"type": "reasoning", "id": "i0", "summary": [{"text": "hm"}], "encrypted_content": "e"},
    {"type": "message", "id": "i1", "content": [{"text": "Hello", "refusal": None}], "phase": "final_answer"},
    {"type": "function_call", "id": "i2", "call_id": "c", "name": "host__paint", "arguments": '{"a":1}'},
]

_EVENTS: dict[str, list[dict[str, Any]]] = {
    "openai": [
        *(_choice(delta={"content": text}) for text in _TEXTS),
        _choice(delta={"content": [{"thinking": [{"text": "hm"}]}, {"text": "a"}]}),
        _choice(delta={"reasoning": "hm", "reasoning_details": [{"type": "t", "index": 0, "text": "hm"}]}),
        _choice(delta={"refusal": "no", "extra_content": {"google": {"thought_signature": "s"}}}),
        *(_call(0, "a", "host__pa", ""), _call(0, None, "int", "{}"), _call(1, "b", "paint", '{"a":')),
        *(_call(1, None, None, "1}"), _choice(message={"content": "all"}, finish_reason="stop")),
        *(_choice(delta={}, finish_reason=reason) for reason in ("tool_calls", "length")),
        _choice(finish_reason="content_filter", content_filter_results={"hate": {"filtered": True}}),
        {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 9}},
        *({"x_groq": {"usage": {"prompt_tokens": 1}}}, {"error": _ERROR}),
    ],
    "anthropic": [
        {"type": "message_start", "message": {"usage": _USAGE}},
        *(_block("start", 0, type="thinking", thinking=""), _block("start", 1, type="text", text="")),
        _block("start", 2, type="tool_use", id="c", name="host__paint", input={}),
        _block("start", 3, type="redacted_thinking", data="d"),
        *(_block("delta", 0, thinking="hm"), _block("delta", 0, signature="s")),
        *(_block("delta", 1, text=text) for text in _TEXTS),
        _block("delta", 2, partial_json='{"a":1}'),
        *({"type": "content_block_stop", "index": index} for index in range(3)),
        *(
            {"type": "message_delta", "delta": {"stop_reason": why, "stop_details": {}}, "usage": _USAGE}
            for why in ("end_turn", "max_tokens", "refusal")
        ),
        {"type": "message", "content": [{"type": "text", "text": "all"}], "stop_reason": "end_turn"},
        *({"type": "message_stop"}, {"type": "error", "error": _ERROR}),
    ],
    "responses": [
        *(
            {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
            for stage in ("added", "done")
            for index, item in enumerate(_ITEMS)
        ),
        *(_delta("output_text", 1, text) for text in _TEXTS),
        *(_delta("reasoning_summary_text", 0, "hm"), _delta("refusal", 1, "no")),
        _delta("function_call_arguments", 2, '{"a":'),
        {"type": "response.reasoning_summary_part.added", "summary_index": 1},
        {"type": "response.completed", "response": {"output": _ITEMS, "usage": _USAGE}},
        {"type": "response.incomplete", "response": {"status": "incomplete", "incomplete_details": {}}},
        *({"type": "response.failed", "response": {"error": _ERROR}}, {"type": "error", **_ERROR}),
    ],
}
EVENTS = {api: [json.dumps(event) for event in found] for api, found in _EVENTS.items()}

KEYS = (
    *("type", "index", "id", "text", "summary", "signature", "data", "content", "delta", "usage", "error"),
    *("message", "code", "status", "param", "metadata", "raw", "extra_content", "output", "finish_reason"),
    *("reason", "explanation", "input", "arguments"),
)
VALUES = (
    *(b"null", b"true", b"0", b"1", b"-1", b"1.5", b"1e308", b"1e999", b"9" * 30, b"9" * 5000, b"[]", b"{}"),
    *(b'""', b'" "', b'"{}"', b'"{"', b'"<"', b'"<h1>Bad gateway"', b'"length"', b'"stop"', b'"\\u0000"'),
    *(b'"a\\ud83d"', b'"\\ude00b"', b'"\\\\ud83d"', b'"\xff"', b'"\xf0\x9f"', b'{"\xff":{"filtered":true}}'),
    *(b"[null]", b"[{}]", b'[[""]]', b'{"text":1}', b'"{\\"error\\":1e999}"'),
    *(b'{"a":' * depth + b"1" + b"}" * depth for depth in (130, 900, 5000)),
)
"""As JSON text, since some of them are nothing that an encoder would write."""
