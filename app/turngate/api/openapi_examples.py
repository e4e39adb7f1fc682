"""An example of each of the main replies, by the name of its schema. A test checks that they fit."""

from turngate.protocol.jsonio import JsonObject

_AT = "2026-03-02T14:05:09.120Z"
_SESSION_ID, _TURN_ID = "ses_5d0c3b7a9e1f4c62b8a07d3e6f19c254", "turn_a41f9c07d2e85b36c190f7e4b8d2035a"
_USAGE = {
    "promptTokens": 310,
    "completionTokens": 9,
    "totalTokens": 319,
    "cachedTokens": 0,
    "reasoningTokens": 0,
    "cacheWriteTokens": 0,
}

EXAMPLES: dict[str, JsonObject] = {
    "Problem": {
        "detail": "turns_per_minute (60) is reached",
        "kind": "quota",
        "retryable": True,
        "status": 429,
        "title": "Too Many Requests",
    },
    "Request": {
        "args": {},
        "callId": "call_1",
        "claimed": False,
        "executor": "client",
        "expiresAt": _AT,
        "kind": "tool",
        "requestId": "req_0e7b52c9a3d1486f9b2c70d5e8a1f643",
        "toolName": "clock",
        "turnId": _TURN_ID,
    },
    "Session": {
        "activeTurnId": None,
        "advertised": [],
        "agent": None,
        "allowedTools": [],
        "attributes": {"tenant": "acme"},
        "createdAt": _AT,
        "ephemeral": False,
        "id": _SESSION_ID,
        "metadata": {"order": 1042},
        "model": "demo/echo",
        "modelSettings": {"temperature": 0.2},
        "owner": "user-42",
        "pending": [],
        "permissions": "host",
        "runtime": "default",
        "scheduledTurns": [],
        "seq": 12,
        "status": "idle",
        "subagents": False,
        "title": "Support chat",
        "toolSpecs": [],
        "tools": [],
        "updatedAt": _AT,
        "usage": _USAGE,
    },
    "Turn": {
        "error": None,
        "finishDetail": None,
        "finishReason": "stop",
        "model": "demo/echo",
        "retryable": False,
        "status": "ended",
        "stopReason": "completed",
        "text": "It is five past two.",
        "turnId": _TURN_ID,
        "usage": _USAGE,
    },
    "Frame": {
        "jsonrpc": "2.0",
        "method": "item/token",
        "params": {
            "event": {"text": "It ", "type": "token"},
            "seq": 7,
            "sessionId": _SESSION_ID,
            "turnId": _TURN_ID,
        },
    },
    "UsageEntry": {
        "at": _AT,
        "attributes": {"tenant": "acme"},
        **_USAGE,
        "cursor": "17",
        "estimated": False,
        "model": "demo/echo",
        "owner": "user-42",
        "sessionId": _SESSION_ID,
        "turnId": _TURN_ID,
    },
}
