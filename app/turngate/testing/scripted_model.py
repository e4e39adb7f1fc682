"""A model server on loopback that speaks OpenAI's chat completions, and answers from a script."""

import json
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from aiohttp import web

from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import HOST_PREFIX, advertised_name

MAX_REQUEST_BYTES = 256 * 1024 * 1024
_QUOTED_CHARACTERS = 300


class ScriptError(AssertionError):
    """The script does not fit what the model was asked."""


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: str


Answer = str | ScriptedCall | Sequence[str | ScriptedCall]


def call(name: str, /, **args: Any) -> ScriptedCall:
    """In a script: the model calls that tool with these arguments."""
    return ScriptedCall(name, json.dumps(args))


class ScriptedModel:
    def __init__(self, script: Sequence[Answer]) -> None:
        if isinstance(script, str | ScriptedCall):
            raise TypeError("script must be a list, with one answer for each request to the model")
        self._answers = deque(map(_pieces, script))
        self._length = len(self._answers)
        self.requests: list[JsonObject] = []
        self.error: ScriptError | None = None
        """The first request that the script could not answer."""

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Gives the server's `base_url`."""
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.Response:
        self.requests.append(body := await request.json())
        try:
            events = [f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in self._choices(body)]
        except ScriptError as error:
            self.error = self.error or error
            # After this status the runtime neither tries again nor searches the conversation for the cause.
            return web.json_response({"error": {"message": str(error)}}, status=HTTPStatus.PAYMENT_REQUIRED)
        return web.Response(text="".join([*events, "data: [DONE]\n\n"]), content_type="text/event-stream")

    def _choices(self, body: JsonObject) -> list[JsonObject]:
        number = len(self.requests)
        if not self._answers:
            last = body["messages"][-1]
            raise ScriptError(
                f"the script has run out: it has {self._length} answer{'s' * (self._length != 1)}, and "
                f"request {number} ends with this {last['role']} message: "
                f"{json.dumps(last['content'], ensure_ascii=False)[:_QUOTED_CHARACTERS]}"
            )
        offered = [tool["function"]["name"] for tool in body.get("tools", ())]
        deltas: list[JsonObject] = []
        calls = 0
        for piece in self._answers.popleft():
            if isinstance(piece, str):
                deltas.append({"content": piece})
                continue
            name = piece.name if piece.name in offered else advertised_name(piece.name)
            if name not in offered:
                names = ", ".join(each.removeprefix(HOST_PREFIX) for each in offered) or "no tools"
                raise ScriptError(f"answer {number} calls '{piece.name}', but the session has: {names}")
            function = {"name": name, "arguments": piece.arguments}
            entry = {"index": calls, "id": f"call_{number}_{calls}", "type": "function", "function": function}
            deltas.append({"tool_calls": [entry]})
            calls += 1
        ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
        return [*({"index": 0, "delta": delta} for delta in deltas), ending]


def _pieces(answer: Answer) -> Sequence[str | ScriptedCall]:
    pieces: Sequence[Any] = answer if isinstance(answer, list | tuple) else [answer]
    if not pieces or not all(isinstance(piece, str | ScriptedCall) for piece in pieces):
        raise TypeError(f"an answer is a str, a testing.call(…) or a list of those, and not {answer!r}")
    return pieces
