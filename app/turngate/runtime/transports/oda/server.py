"""Oda's JSON-RPC on standard input and output: its frames, its errors and its methods. No method waits."""

import asyncio
import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from turngate.protocol.errors import INTERNAL_ERROR, METHOD_NOT_FOUND, TurngateError
from turngate.protocol.jsonio import JsonObject, encode_line, parse
from turngate.protocol.limits import MAX_MESSAGE_BYTES
from turngate.rpc.lines import Oversized
from turngate.runtime.agent.outcome import log_bug
from turngate.runtime.agent.session import AgentSession, RuntimeContext, new_uuid
from turngate.runtime.transports.oda.blocks import from_blocks
from turngate.runtime.transports.oda.events import SessionEvents
from turngate.runtime.transports.oda.patches import Patches
from turngate.runtime.transports.oda.routes import ModelChoice, refused, resolve_route, text_param
from turngate.runtime.transports.oda.session import OdaSession
from turngate.runtime.transports.oda.storage import HistoryFile
from turngate.runtime.transports.stdio import EXIT_TIMEOUT, StdoutWriter, serve_lines
from turngate.version import __version__

_REQUEST_ID_IN_HEAD = re.compile(rb'\s*\{(?:[^{]*,)?\s*"id"\s*:\s*("[^"\\]*"|\d{1,18})\s*,')


class OdaServer:
    def __init__(
        self,
        runtime: RuntimeContext,
        output: StdoutWriter,
        template: AgentSession,
        patches: Patches,
        home: Path | None,
    ) -> None:
        """Each session starts as a copy of `template`. Without a `home`, sessions are not stored."""
        self._runtime = runtime
        self._output = output
        self._template = template
        self._patches = patches
        self._home = home
        self._route: ModelChoice | None = None
        self._cwd = ""
        self._sessions: dict[str, OdaSession] = {}
        self._directories: dict[str, str] = {}
        self._shut_down = asyncio.Event()
        self._methods: dict[str, Callable[[JsonObject], JsonObject]] = {
            "initialize": self._initialize,
            "session/prompt": self._prompt,
            "shutdown": self._shutdown,
            # The rest are not on Oda's protocol page, but its SDK uses them.
            "session/resume": self._resume,
            "session/working-directory/get": self._get_directory,
            "session/working-directory/set": self._set_directory,
        }

    async def serve(self) -> None:
        try:
            await serve_lines(self._output, self._handle, until=self._shut_down)
        finally:
            self._shutdown({})
            await self._output.drain(EXIT_TIMEOUT)

    async def _handle(self, line: bytes | Oversized) -> None:
        """A line that is not a request gets no answer. One that is too long gets an error if it can."""
        with contextlib.suppress(TurngateError):
            if not isinstance(line, Oversized):
                frame = parse(line)
                is_request = isinstance(frame, dict) and type(frame.get("id")) in (str, int, float)
                if is_request and isinstance(frame.get("method"), str):
                    params = frame["params"] if isinstance(frame.get("params"), dict) else {}
                    self._send({"id": frame["id"], **self._answer(frame["method"], params)})
            elif found := _REQUEST_ID_IN_HEAD.match(line.head):
                too_long = _error(f"the request is over the {MAX_MESSAGE_BYTES} byte cap")
                self._send({"id": parse(found[1]), **too_long})

    def _answer(self, method: str, params: JsonObject) -> JsonObject:
        if self._shut_down.is_set():
            return _error("JSON-RPC input closed")
        if method not in self._methods:
            return _error(f"method not found: {method}", METHOD_NOT_FOUND)
        if self._route is None and method.startswith("session/"):
            return _error("SDK server is not initialized")
        try:
            return {"result": self._methods[method](params)}
        except TurngateError as error:
            return _error(error.detail)
        except Exception as error:
            log_bug(error)
            return _error("JSON-RPC error")

    def _initialize(self, params: JsonObject) -> JsonObject:
        """A later call changes the model only for sessions that are created or resumed after it."""
        route = resolve_route(params, self._patches, self._runtime.config)
        self._cwd = os.path.abspath(text_param(params, "cwd", "initialize"))
        self._route = route
        return {"serverInfo": {"name": "turngate", "version": __version__}}

    def _prompt(self, params: JsonObject) -> JsonObject:
        content = from_blocks(params.get("contentBlocks"))
        return {"messageId": self._sessions[self._open_if_new(params, "session/prompt")].prompt(content)}

    def _shutdown(self, params: JsonObject) -> JsonObject:
        self._shut_down.set()
        for session in self._sessions.values():
            session.dispose()
        return {}

    def _resume(self, params: JsonObject) -> JsonObject:
        session_id = text_param(params, "sessionId", "session/resume")
        if session_id in self._sessions:
            raise refused(f"SDK session is already open or opening: {session_id}")
        if self._home is None:
            raise refused(f'session "{session_id}" not found, because DSH_HOME is not set')
        self._open(session_id, resume=True)
        return {}

    def _get_directory(self, params: JsonObject) -> JsonObject:
        return {"cwd": self._directories[self._open_if_new(params, "working-directory")]}

    def _set_directory(self, params: JsonObject) -> JsonObject:
        session_id = self._open_if_new(params, "working-directory")
        given = text_param(params, "path", "working-directory")
        path = os.path.normpath(os.path.join(self._directories[session_id], given))
        if not os.path.isdir(path):
            raise refused(f'working-directory: directory does not exist: "{path}"')
        self._directories[session_id] = path
        return {"cwd": path}

    def _open_if_new(self, params: JsonObject, method: str) -> str:
        session_id = text_param(params, "sessionId", method)
        if session_id not in self._sessions:
            self._open(session_id, resume=False)
        return session_id

    def _open(self, session_id: str, *, resume: bool) -> None:
        file = HistoryFile(self._home, session_id, resume=resume) if self._home else None
        history = file.history if file else []
        assert self._route is not None
        endpoint, settings = self._route
        # The loop's own id goes into a request header, so it is not the client's text.
        session = replace(self._template, id=new_uuid(), endpoint=endpoint, history=history)
        events = SessionEvents(session_id, self._notify)
        self._sessions[session_id] = OdaSession(self._runtime, session, settings, events, file, self._output)
        self._directories[session_id] = self._cwd

    def _notify(self, method: str, params: JsonObject) -> None:
        self._send({"method": method, "params": params})

    def _send(self, frame: JsonObject) -> None:
        self._output.write(encode_line({"jsonrpc": "2.0", **frame}))


def _error(message: str, code: int = INTERNAL_ERROR) -> JsonObject:
    return {"error": {"code": code, "message": message}}
