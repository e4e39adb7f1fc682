"""A browser tab that trusts the gateway: it claims every request it sees, and runs whatever it is granted."""

import asyncio
import random
import secrets
from collections.abc import Coroutine
from typing import Any

from benchmarks.chaos.ledger import Json, Ledger, View, is_durable
from benchmarks.chaos.lines import BROKEN, RETRY_DELAY, Line, RefusedError, insist
from benchmarks.chaos.model import EDITED_SUM, LONGEST_TOOL_RUN, MCP_SERVER, READ

EDITED_SHARE = 0.5
RELOAD_REPLAY = 100
"""A reloaded page asks for this many events again, old tool requests among them."""


class Tab:
    def __init__(self, session_id: str, line: Line, ledger: Ledger, chance: random.Random) -> None:
        self.line = line
        self._session_id = session_id
        self._ledger = ledger
        self._chance = chance
        self._tasks: set[asyncio.Task[None]] = set()
        self._following: asyncio.Task[None]
        self._load(0)

    def cut(self) -> None:
        """Lose the connection. The page lives on, with its claim keys and running tools."""
        self._following.cancel()
        self._following = self._spawn(self._follow(self._following))

    async def reload(self) -> None:
        await self.close()
        self.view.reloaded = True
        self._load(self._durable_cursor(self.view.frames[:-RELOAD_REPLAY], self.view.after))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _durable_cursor(self, frames: list[Json], otherwise: int) -> int:
        return next((frame["params"]["seq"] for frame in reversed(frames) if is_durable(frame)), otherwise)

    def _new_view(self, after: int) -> None:
        self.view = View(self._session_id, after)
        self._ledger.views.append(self.view)

    def _load(self, after: int) -> None:
        self._new_view(after)
        self._requests: dict[str, tuple[str, Json]] = {}
        self._handled: set[str] = set()
        self._following = self._spawn(self._follow(None))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self._ledger.surprises.append(repr(task.exception()))

    async def _follow(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
            await asyncio.sleep(self._chance.uniform(0, RETRY_DELAY))
        while True:
            try:
                await self.line.follow(self.view.cursor, self._hear)
            except BROKEN:
                pass
            except RefusedError as error:
                if error.kind == "bad_cursor":  # The verdict decides whether those events could be lost.
                    self.view.reloaded = True
                    self._new_view(self._durable_cursor(self.view.frames, 0))
                else:
                    self._ledger.surprises.append(f"{self._session_id}: {error}")
            await asyncio.sleep(self._chance.uniform(1, 2) * RETRY_DELAY)

    def _hear(self, frame: Json) -> None:
        method, params = frame["method"], frame["params"]
        if method == "session/attached":
            for request in params["session"]["pending"]:
                self._asked(request["kind"], request["requestId"], request["toolName"], request["args"])
            return
        self.view.frames.append(frame)
        if method in ("item/tool_request", "item/permission_request"):
            event, kind = params["event"], method.removeprefix("item/").removesuffix("_request")
            self._ledger.turns_with_calls.add(params["turnId"])
            self._asked(kind, event["request_id"], event["tool_name"], event["args"])
        elif method == "tool/released" and params["requestId"] in self._requests:
            self._spawn(self._run(params["requestId"]))

    def _asked(self, kind: str, request_id: str, tool: str, args: Json) -> None:
        if request_id not in self._handled:
            self._handled.add(request_id)
            self._requests[request_id] = tool, args
            self._spawn(self._run(request_id) if kind == "tool" else self._approve(request_id))

    async def _approve(self, request_id: str) -> None:
        await asyncio.sleep(self._chance.uniform(0, LONGEST_TOOL_RUN))
        _, args = self._requests[request_id]
        decision: Json = {"requestId": request_id, "decision": "allow_once"}
        if random.Random(f"edit {args['tag']}").random() < EDITED_SHARE:  # Both tabs decide alike.
            self._ledger.edited.add(args["tag"])
            decision["args"] = args | {"sum": EDITED_SUM}
        await self._granted("permission/respond", decision)

    async def _run(self, request_id: str) -> None:
        tool, args = self._requests[request_id]
        if tool.startswith(MCP_SERVER):
            return
        tag = args["tag"]
        claim = {"requestId": request_id, "claimKey": secrets.token_hex(16)}
        if not await self._granted("tool/claim", claim):
            return
        if tool != READ:
            self._ledger.actuator_ran(args)
        await asyncio.sleep(self._chance.uniform(0, LONGEST_TOOL_RUN))
        content = f"{tag} gave {secrets.token_hex(4)}"
        if await self._granted("tool/respond", claim | {"content": content}):
            self._ledger.answers[tag] = content

    async def _granted(self, method: str, params: Json) -> bool:
        try:
            await insist(self.line, method, params)
        except RefusedError as error:
            if error.kind not in ("claimed", "not_pending"):
                raise
            self._handled.discard(params["requestId"])  # if it is pending at the next attach, try again
            return False
        return True
