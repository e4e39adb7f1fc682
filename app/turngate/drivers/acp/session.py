"""One conversation with an agent, in a process of its own."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from acp import schema

from turngate.drivers.acp.files import ConversationRecord
from turngate.drivers.acp.process import AgentProcess
from turngate.drivers.acp.tool_server import SERVER_NAME
from turngate.drivers.acp.turn import AcpTurn
from turngate.drivers.base import RuntimeSession, SessionSpec, TurnSink
from turngate.protocol.conversation.parts import Content, TextPart, as_parts
from turngate.protocol.conversation.tagged_text import wrap
from turngate.protocol.ids import digest
from turngate.protocol.tools import Answer, Tool
from turngate.protocol.turn_options import NO_OPTIONS, TurnOptions
from turngate.rpc.peer import RpcError
from turngate.rpc.process import STOP_GRACE

_Opened = schema.NewSessionResponse | schema.LoadSessionResponse | schema.ResumeSessionResponse


class AcpSession(RuntimeSession):
    def __init__(
        self, process: AgentProcess, spec: SessionSpec, record: ConversationRecord, save: Callable[[], None]
    ) -> None:
        self._process, self._record, self._save = process, record, save
        self._spec, self._model = spec, spec.model
        self._prompt = (spec.system_prompt or "").strip()
        self._turn: AcpTurn | None = None

    @property
    def stale(self) -> bool:
        process = self._process
        return not process.alive or self._model != process.model or process.tools.outdated

    async def open(self) -> None:
        """Raises `RpcError` if the agent refuses."""
        process, record = self._process, self._record
        process.tools.offer(self._spec.tools)
        if process.profile.prompt_file:
            process.home.restore(process.profile.prompt_file, self._prompt.encode())
        fields, opened = self._opening_fields(), self._record.agent_session
        reply: _Opened
        if opened is None:
            new = schema.NewSessionRequest(**fields)
            reply = await process.ask("session_new", new, schema.NewSessionResponse)
            record.agent_session = reply.session_id
            record.told_prompt = digest(self._prompt) if "system_prompt" in fields else None
            self._save()
        elif process.can("resume"):
            resume = schema.ResumeSessionRequest(session_id=opened, **fields)
            reply = await process.ask("session_resume", resume, schema.ResumeSessionResponse)
        else:  # The conversation is replayed as updates, which no turn takes.
            load = schema.LoadSessionRequest(session_id=opened, **fields)
            reply = await process.ask("session_load", load, schema.LoadSessionResponse)
        self.resume, self.resumed = record.conversation, opened is not None
        await self._choose_model(reply)
        if self._spec.tools:
            await process.tools.until_listed()

    async def set_model(self, model: str) -> None:
        self._process.accept_model(model)
        self._model = model

    async def set_tools(self, tools: Sequence[Tool]) -> None:
        if self._process.tools.offer(tools):
            await self._process.tools.until_listed()

    async def reset(self) -> None:
        """The gateway erases the conversation that `resume` no longer names."""
        await self.close()
        self.resume = None

    async def close(self) -> None:
        if (turn := self._turn) and not turn.over.is_set():
            turn.discard()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(turn.over.wait(), STOP_GRACE)
        await self._process.stop()

    def start_turn(self, content: Content, sink: TurnSink, options: TurnOptions = NO_OPTIONS) -> None:
        self._turn = AcpTurn(self._process, self._record.agent_session or "", sink)
        self._turn.start([*self._instructions(), *as_parts(content)])

    def steer(self, text: str) -> None:
        if self._turn:
            self._turn.steer(text)

    def interrupt(self) -> None:
        if self._turn:
            self._turn.stop()

    def respond_tool(self, request_id: str, answer: Answer) -> None:
        if self._turn:
            self._turn.calls.respond_tool(request_id, answer)

    def respond_permission(self, request_id: str, decision: str, reason: str | None = None) -> None:
        if self._turn:
            self._turn.calls.respond_permission(request_id, allowed=decision != "deny")

    def _opening_fields(self) -> dict[str, Any]:
        process = self._process
        key = schema.HttpHeader(name="Authorization", value=f"Bearer {process.tools.key}")
        server = schema.HttpMcpServer(type="http", name=SERVER_NAME, url=process.tools_url, headers=[key])
        fields: dict[str, Any] = {
            "cwd": process.session_cwd,
            "mcp_servers": [server] if process.capabilities.tools else [],
            "field_meta": process.profile.session_meta or None,
        }
        if self._prompt and process.can("system_prompt") and not process.profile.prompt_file:
            fields["system_prompt"] = {"mode": "append", "content": [{"type": "text", "text": self._prompt}]}
        return fields

    def _instructions(self) -> list[TextPart]:
        """A system prompt that the conversation was not begun with goes in front of the next input."""
        process, record = self._process, self._record
        told = digest(self._prompt) if self._prompt else None
        if process.profile.prompt_file or told == record.told_prompt:
            return []
        record.told_prompt = told
        with contextlib.suppress(OSError):  # Then it is only told once more.
            self._save()
        return [TextPart(wrap("instructions", self._prompt or "The earlier instructions no longer apply."))]

    async def _choose_model(self, opened: _Opened) -> None:
        """A loaded conversation may have kept an earlier model. The proxy sends the right one in any case."""
        process, model = self._process, self._process.told_model
        for option in opened.config_options or ():
            if isinstance(option, schema.SessionConfigOptionSelect) and option.id == "model":
                values = [it.value for each in option.options for it in getattr(each, "options", [each])]
                wanted = next((it for it in values if it == model or it.endswith(f"/{model}")), None)
                if wanted and wanted != option.current_value:
                    request = schema.SetSessionConfigOptionSelectRequest(
                        session_id=self._record.agent_session or "", config_id=option.id, value=wanted
                    )
                    with contextlib.suppress(RpcError):
                        await process.ask(
                            "session_set_config_option", request, schema.SetSessionConfigOptionResponse
                        )
