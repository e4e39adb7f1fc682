"""Serving `server` tools. A call is claimed before it runs, so any number of back ends may serve together."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any, Literal, TypeVar

from turngate.client.gateway import Client
from turngate.client.handlers import RESULT_NOT_SENT, ToolHandler, ToolResult, log_ids
from turngate.client.retry import LONGEST_DELAY, Backoff, is_outage
from turngate.client.session import Session
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.tools import Approval, check_tools
from turngate.protocol.views import Request

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_SETTLED_ELSEWHERE = ("claimed", "not_pending", "not_found")


class ServerTools:
    """At most `concurrency` calls run at once, each for at most `timeout` seconds or its tool's own."""

    def __init__(self, *, concurrency: int = 16, timeout: float = 300) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        self.declarations: list[JsonObject] = []
        """For `create_session(tools=…)` and `set_tools`."""
        self.handlers: dict[str, ToolHandler] = {}
        self.concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._timeout = timeout

    def tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        capability: Literal["read", "actuator"] | None = None,
        approval: Approval | None = None,
        timeout: float | None = None,
    ) -> Callable[[Function], Function]:
        """Register a function. Its name, docstring and annotations make the declaration."""

        def register(function: Function) -> Function:
            handler = ToolHandler(function, approval=approval or False, timeout=timeout or self._timeout)
            declaration = {
                "name": name or function.__name__,
                "description": description or inspect.getdoc(function),
                "parameters": handler.arguments.schema,
                "capability": capability,
                "executor": "server",
                "approval": approval,
                "timeout": timeout,
            }
            checked = check_tools([*self.declarations, declaration])[-1]
            self.declarations.append(checked.for_caller())
            self.handlers[checked.name] = handler
            return function

        return register

    async def serve(self, client: Client, *, grace: float = 10) -> None:
        """Serve until cancelled, through any outage; then give running calls `grace` seconds to answer."""
        running: dict[str, asyncio.Task[None]] = {}
        backoff = Backoff(math.inf)
        try:
            while True:
                connected_at = time.monotonic()
                try:
                    await self._take_requests(client, running)
                    ending = TurngateError("unavailable", "the gateway ended the stream")
                except TurngateError as error:
                    ending = error
                if time.monotonic() - connected_at > LONGEST_DELAY:
                    backoff.reset()
                if is_outage(ending):
                    logger.warning("reconnecting for tool requests: %s", ending.detail)
                await backoff.pause_or_raise(ending)
        finally:
            await _finish(list(running.values()), grace)

    async def _take_requests(self, client: Client, running: dict[str, asyncio.Task[None]]) -> None:
        def release(request_id: str, _: object) -> None:
            del running[request_id]
            self._slots.release()

        async with aclosing(client.requests()) as requests:
            async for request in requests:
                is_ours = request.kind == "tool" and request.tool_name in self.handlers
                if is_ours and not request.claimed and request.request_id not in running:
                    # With no free slot, requests stay unread and unclaimed, for another back end to take.
                    await self._slots.acquire()
                    task = asyncio.create_task(self._handle(client.session(request.session_id), request))
                    running[request.request_id] = task
                    task.add_done_callback(partial(release, request.request_id))

    async def _handle(self, session: Session, request: Request) -> None:
        try:
            refusal = await self._check_approval(session, request)
            key = await session.claim(request.request_id)
            await _answer(
                session, request, key, refusal or await self.handlers[request.tool_name].run(request)
            )
        except TurngateError as error:
            level = logging.DEBUG if error.kind in _SETTLED_ELSEWHERE else logging.ERROR
            logger.log(
                level, "tool %s was not answered: %s", request.tool_name, error, extra=log_ids(request)
            )

    async def _check_approval(self, session: Session, request: Request) -> ToolResult | None:
        """The gateway asks for approval by the session's declaration, which may be older than the handler."""
        name = request.tool_name
        if not (needed := self.handlers[name].approval):
            return None
        info = await session.info()
        for tool in check_tools([each for each in info.tools if each["name"] == name]):
            if tool.needs_approval(info.permissions) in (needed, "always"):
                return None
        kind = "approval of every call" if needed == "always" else "approval"
        reason = f"it needs {kind}, but this session declares it without"
        logger.error("tool %s was not run: %s", name, reason, extra=log_ids(request))
        return ToolResult(f"the tool was not run: {reason}", is_error=True)


async def _answer(session: Session, request: Request, key: str, result: ToolResult) -> None:
    answer = partial(session.answer, request.request_id, claim_key=key)
    try:
        await answer(result.content, is_error=result.is_error, details=result.details, context=result.context)
    except TurngateError as error:
        if error.kind not in ("too_large", "invalid_request", "quota", "unsupported"):
            raise
        await answer(f"{RESULT_NOT_SENT}: {error}", is_error=True)


async def _finish(tasks: list[asyncio.Task[None]], grace: float) -> None:
    try:
        if tasks:
            await asyncio.wait(tasks, timeout=grace)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
