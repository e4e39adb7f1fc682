"""The requests that providers refuse, from their manuals and from the errors that their users report.

These rules are written apart from the runtime's model profiles, so that each checks the other.
"""

import itertools
import json
import re


def faults(path, body, vendor=None):
    """Why the API at `path` would refuse `body`, at that vendor's address or at any."""
    if path.endswith("/messages"):
        yield from _messages_pairing(body)
        yield from _anthropic(body)
        yield from _prefill(body)
    elif path.endswith("/responses"):
        yield from _responses(body)
    else:
        yield from _chat_pairing(body)
        yield from _CHAT_VENDORS.get(vendor, lambda body: ())(body)


def _blocks(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _unpaired(position, calls, results):
    if len(set(calls)) != len(calls):
        yield f"messages[{position}] repeats a tool call id: {calls}"
    elif sorted(calls, key=str) != sorted(results, key=str):
        yield f"messages[{position}] has tool calls {calls} but the results right after it are {results}"


def _chat_pairing(body):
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


def _messages_pairing(body):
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


def _calls(body):
    return [call for message in body["messages"] for call in message.get("tool_calls") or []]


def _answers(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def _nodes(schema):
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _nodes(child)


def _parameters(schema):
    if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        yield "a tool's schema must be an object, with no oneOf, anyOf, allOf, enum or not at the top"


def _openai_parameters(schema):
    yield from _parameters(schema)
    if "properties" not in schema:
        yield "object schema missing properties"
    if any(
        node.get("type") == "array" and not isinstance(node.get("items"), dict) for node in _nodes(schema)
    ):
        yield "array schema missing items"


def _strict(schema, all_required):
    for node in _nodes(schema):
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            yield "in a strict schema, additionalProperties must be false"
        if all_required and set(node.get("properties", ())) != set(node.get("required", ())):
            yield "in a strict schema, required must list every property"
        if node.keys() & {"oneOf", "minLength", "not"}:
            yield "a strict schema has a keyword that is not permitted"


def _only(fields, allowed, where):
    if extra := fields.keys() - set(allowed.split()):
        yield f"{where}: extra inputs are not permitted: {sorted(extra)}"


def _openai_chat(body):
    for tool in body.get("tools") or []:
        yield from _openai_parameters(tool["function"]["parameters"])
    if "tool_choice" in body and not body.get("tools"):
        yield "'tool_choice' is only allowed when 'tools' are specified"
    if any(len(call["id"]) > 40 for call in _calls(body)):
        yield "a tool call's id is longer than 40 characters"
    if body["model"].startswith(("gpt-5", "gpt-6", "o3")) and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if body["model"].startswith("gpt-5.6") and body.get("tools") and body.get("reasoning_effort") != "none":
        yield "Function tools with reasoning_effort are not supported. Use /v1/responses instead."
    if (schema := body.get("response_format", {}).get("json_schema", {})).get("strict"):
        yield from _strict(schema["schema"], all_required=True)


def _mistral(body):
    allowed = "model messages tools tool_choice temperature top_p max_tokens response_format stream"
    yield from _only(body, f"{allowed} reasoning_effort", "body")
    for message in _answers(body):
        yield from _only(message, "role content tool_calls", "assistant")
    for call in _calls(body):
        if not re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]):
            yield f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
    roles = [message["role"] for message in body["messages"]]
    if roles[-1] == "assistant":
        yield "Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant"
    if ("tool", "user") in itertools.pairwise(roles):
        yield "Unexpected role 'user' after role 'tool'"


def _deepseek(body):
    thinks = body["model"] != "deepseek-chat" and body.get("thinking") != {"type": "disabled"}
    if thinks and any(m.get("tool_calls") and not m.get("reasoning_content") for m in _answers(body)):
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."
    if thinks and body.get("tool_choice") not in (None, "auto", "none"):
        yield "Thinking mode does not support this tool_choice"
    if body.get("response_format", {}).get("type") == "json_schema":
        yield "This response_format type is unavailable now"
    if "response_format" in body and "json" not in json.dumps(body["messages"]).lower():
        yield "Prompt must contain the word 'json' to use this response_format"


def _groq(body):
    for message in _answers(body):
        yield from _only(message, "role content tool_calls reasoning", "assistant")
    if "response_format" in body and body.get("tools"):
        yield "json mode cannot be combined with tool/function calling"


def _gemini(body):
    for tool in body.get("tools") or []:
        schema = tool["function"]["parameters"]
        yield from _openai_parameters(schema)
        if "$schema" in schema or not set(schema.get("required", ())) <= schema.get("properties", {}).keys():
            yield "parameters has an unknown name, or requires a property that is not defined"
    yield from _only(body, " ".join(body.keys() - {"store", "prompt_cache_key", "cache_control"}), "body")
    first_calls = [message["tool_calls"][0] for message in _answers(body) if message.get("tool_calls")]
    if body["model"].startswith("gemini-3") and not all("extra_content" in call for call in first_calls):
        yield "Function call is missing a thought_signature in functionCall parts."


_CHAT_VENDORS = {
    "openai": _openai_chat,
    "azure": _openai_chat,
    "mistral": _mistral,
    "deepseek": _deepseek,
    "groq": _groq,
    "gemini": _gemini,
}


def _anthropic(body):
    blocks = [block for message in body["messages"] for block in _blocks(message)]
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if len(set(ids)) != len(ids):
        yield "tool_use ids must be unique"
    for block in blocks:
        if block["type"] == "thinking":
            yield from _only(block, "type thinking signature", "thinking")
    for tool in body.get("tools") or []:
        yield from _parameters(tool["input_schema"])
        if not all(
            re.fullmatch(r"[\w.-]{1,64}", n, re.A) for n in tool["input_schema"].get("properties", ())
        ):
            yield "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"
    thinking = body.get("thinking") or {}
    if thinking.get("type") == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "budget_tokens must be at least 1024, and less than max_tokens"
    if thinking.get("type") == "enabled" and re.match(r"claude-\w+-(5|4-[78])", body["model"]):
        yield "thinking.type.enabled is not supported for this model"
    if thinking.get("type") == "adaptive" and re.match(r"claude-\w+-4-[015]", body["model"]):
        yield "adaptive thinking is not supported on this model"
    if output_format := body.get("output_config", {}).get("format"):
        yield from _strict(output_format["schema"], all_required=False)


def _prefill(body):
    """The Messages API writes on from an answer that ends the request, if it takes one."""
    if body["messages"][-1]["role"] != "assistant":
        return
    if not re.search(r"claude-(3|\w+-4(-[015](-|$)|-20\d{6}))", body["model"]):
        yield "This model does not support assistant message prefill."
    if body.get("thinking", {}).get("type") == "enabled":
        yield "When thinking is enabled, a final assistant message must start with a thinking block."
    if _blocks(body["messages"][-1])[-1].get("text", "")[-1:].isspace():
        yield "final assistant content cannot end with trailing whitespace"


def _responses(body):
    items = body["input"]
    calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
    yield from _unpaired(0, calls, [i["call_id"] for i in items if i.get("type") == "function_call_output"])
    if any(len(call) > 64 for call in calls):
        yield "a call_id is longer than 64 characters"
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            yield from _only(item, "type id summary content encrypted_content status", "reasoning")
            if body.get("store") is False and not item.get("encrypted_content"):
                yield f"Item '{item.get('id')}' not found. Items are not persisted when `store` is false."
            if following.get("type") not in ("reasoning", "message", "function_call"):
                yield f"Item '{item.get('id')}' of type 'reasoning' was provided without its following item."
        elif isinstance(item.get("content"), list):
            kinds = (
                {"output_text"}
                if item["role"] == "assistant"
                else {"input_text", "input_image", "input_file"}
            )
            if not {part["type"] for part in item["content"]} <= kinds:
                yield f"a {item['role']} message takes only the parts {sorted(kinds)}"
    for tool in body.get("tools") or []:
        for function in tool["tools"] if tool["type"] == "namespace" else [tool]:
            yield from _openai_parameters(function["parameters"])
    if body.get("max_output_tokens", 16) < 16 or body.keys() & {"max_tokens", "messages", "response_format"}:
        yield "max_output_tokens is below 16, or the request has a field of chat completions"
    if body["model"].startswith("gpt-4") and ("reasoning" in body or body.get("include")):
        yield "Encrypted content is not supported with this model."
    if (schema := body.get("text", {}).get("format", {})).get("strict"):
        yield from _strict(schema["schema"], all_required=True)
