"""Every way in, and the action that it counts as. What is not listed here cannot be reached."""

import re
from typing import NamedTuple

from starlette.routing import compile_path

from turngate.access.policy import Action

SOCKET = "SOCKET"
"""Stands for the method of a WebSocket upgrade."""
_SESSION = "/v1/sessions/{id}"

DOORS: dict[str, dict[str, Action]] = {
    "/v1/sessions": {"POST": Action.OWN, "GET": Action.OWN},
    _SESSION: {"GET": Action.READ, "PATCH": Action.MANAGE, "DELETE": Action.MANAGE},
    _SESSION + "/ws": {SOCKET: Action.READ},
    _SESSION + "/turns": {"POST": Action.TAKE_PART},
    _SESSION + "/turns/{turnId}": {"GET": Action.READ},
    _SESSION + "/steer": {"POST": Action.TAKE_PART},
    _SESSION + "/interrupt": {"POST": Action.TAKE_PART},
    _SESSION + "/tool-requests/{requestId}": {"POST": Action.TAKE_PART},
    _SESSION + "/tool-requests/{requestId}/claim": {"POST": Action.TAKE_PART},
    _SESSION + "/permission-requests/{requestId}": {"POST": Action.TAKE_PART},
    _SESSION + "/model": {"PUT": Action.MANAGE},
    _SESSION + "/tools": {"GET": Action.READ, "PUT": Action.TAKE_PART},
    _SESSION + "/reset": {"POST": Action.TAKE_PART},
    _SESSION + "/fork": {"POST": Action.MANAGE},
    _SESSION + "/messages": {"GET": Action.READ},
    _SESSION + "/events": {"GET": Action.READ},
    _SESSION + "/agui": {"POST": Action.TAKE_PART},
    _SESSION + "/chat": {"POST": Action.TAKE_PART},
    _SESSION + "/chat/{chatId}/stream": {"GET": Action.TAKE_PART},
    "/v1/runtimes": {"GET": Action.DISCOVER},
    "/v1/requests": {"GET": Action.OPERATE},
    "/v1/usage": {"GET": Action.OPERATE},
    "/v1/tokens": {"POST": Action.OPERATE, "DELETE": Action.OPERATE},
    "/v1/sign-in": {"POST": Action.OPEN},
    "/metrics": {"GET": Action.OPERATE},
    "/healthz": {"GET": Action.OPEN},
    "/readyz": {"GET": Action.OPEN},
    "/openapi.json": {"GET": Action.OPEN},
    "/docs": {"GET": Action.OPEN},
    "/": {"GET": Action.OPEN},
    "/client.js": {"GET": Action.OPEN},
    "/console/{file:path}": {"GET": Action.OPEN},
}

_PATTERNS: list[tuple[re.Pattern[str], str]] = [(compile_path(path)[0], path) for path in DOORS]


class Door(NamedTuple):
    path: str
    """As it is written in `DOORS`: safe to log."""
    actions: dict[str, Action]
    session_id: str | None


def find_door(path: str) -> Door | None:
    for pattern, template in _PATTERNS:
        if match := pattern.fullmatch(path):
            return Door(template, DOORS[template], match.groupdict().get("id"))
    return None
