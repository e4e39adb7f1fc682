"""One agent's process: how it is launched, its handshake, and the routing of its messages to the turn."""

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from acp import schema
from acp.meta import AGENT_METHODS, CLIENT_METHODS, PROTOCOL_VERSION
from pydantic import BaseModel, ValidationError

from turngate.drivers.acp import tool_server
from turngate.drivers.acp.profile import Values, fill, load_profile
from turngate.drivers.base import Capabilities, RuntimeSession, SessionSpec
from turngate.drivers.confined_folder import ConfinedFolder
from turngate.drivers.environment import inherited_environment
from turngate.drivers.rpc_runtime import RpcRuntime, RunningTurn
from turngate.drivers.sandbox.bubblewrap import HOME, WORKSPACE, Sandbox
from turngate.drivers.sandbox.isolation import Isolation, NoSandbox
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.rpc.peer import Failure, RequestId, RpcError
from turngate.rpc.process import Launch
from turngate.version import __version__

if TYPE_CHECKING:
    from turngate.drivers.acp.driver import AcpDriver

START_TIMEOUT = 120.0
"""Seconds that an agent may take for its handshake, and again to open its session. Most are slow to load."""

_DEFAULT_CONTEXT_WINDOW, _DEFAULT_OUTPUT_TOKENS = 128_000, 8192
_MAX_ERROR_LENGTH = 500
_REQUEST = re.compile(rb'"id"\s*:')
Reply = TypeVar("Reply", bound=BaseModel)


def to_json(message: BaseModel) -> JsonObject:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)


def describe(error: Failure) -> str:
    """ACP's libraries say only "Internal error", and put the cause in the error's data."""
    data = error.data if isinstance(error, RpcError) else None
    cause = (data.get("details") or data.get("message")) if isinstance(data, dict) else data
    return (f"{error} ({cause})" if cause else str(error))[:_MAX_ERROR_LENGTH]


class AcpTurnListener(RunningTurn, Protocol):
    """The turn that takes the agent's messages."""

    def on_update(self, update: JsonObject) -> None: ...

    def on_permission(self, request_id: RequestId, request: schema.RequestPermissionRequest) -> None: ...

    def fail(self, message: str) -> None: ...


class AgentProcess(RpcRuntime[JsonObject, AcpTurnListener]):
    """Serves one conversation with one model."""

    protocol = f"ACP, version {PROTOCOL_VERSION},"
    params_type = JsonObject
    isolation: Isolation
    agent: schema.AgentCapabilities
    """Set by `start`."""

    def __init__(self, driver: "AcpDriver", model: str, conversation: str, workspace: Path) -> None:
        super().__init__(driver)
        self.model, self.conversation, self.endpoint = model, conversation, driver.endpoint(model)
        self.profile = load_profile(driver.config.profile, builtins=self.builtins, api=self.endpoint.api)
        self.told_model = self.profile.model_alias or self.endpoint.model
        self.tools = tool_server.ToolServer()
        self._driver, self._workspace = driver, workspace
        self.home = ConfinedFolder(driver.files.folder(conversation) / "home")
        self._home_path = HOME if driver.config.sandboxed else str(self.home.root)

    @property
    def session_cwd(self) -> str:
        """An agent with no file tools stays out of the workspace, as it may take an upload for settings."""
        if not self.builtins:
            return self._home_path
        return WORKSPACE if self._driver.config.sandboxed else str(self._workspace)

    def move_workspace(self, target: Path) -> bool:
        """Make a spare's empty workspace a session's, unless that has files. A mount follows its folder."""
        try:
            if self.builtins:
                target.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._workspace.rename(target)
            else:
                self._workspace.rmdir()
        except OSError:
            return False
        self._workspace = target
        if isinstance(self.isolation, Sandbox) and self.builtins:
            self.isolation.folders[WORKSPACE].root = target
        return True

    async def ask(self, method: str, params: BaseModel, reply_type: type[Reply]) -> Reply:
        """Send a request that may take as long as a start. `method` is a key of `AGENT_METHODS`."""
        name, timeout = AGENT_METHODS[method], max(self.rpc_timeout, START_TIMEOUT)
        try:
            return reply_type.model_validate(await self.peer.request(name, to_json(params), timeout) or {})
        except ValidationError:
            raise TurngateError("unavailable", f"the agent's reply to {name} is not valid ACP") from None

    async def handshake(self) -> Capabilities:
        client = schema.Implementation(name="turngate", version=__version__)
        request = schema.InitializeRequest(protocol_version=PROTOCOL_VERSION, client_info=client)
        reply = await self.ask("initialize", request, schema.InitializeResponse)
        if reply.protocol_version != PROTOCOL_VERSION:
            raise TurngateError("unsupported", f"it speaks protocol version {reply.protocol_version}")
        agent = self.agent = reply.agent_capabilities or schema.AgentCapabilities()
        return Capabilities(
            resume=bool(agent.load_session or self.can("resume")),
            tools=bool(agent.mcp_capabilities and agent.mcp_capabilities.http),
            images=bool(agent.prompt_capabilities and agent.prompt_capabilities.image),
            workspace=True,
            ephemeral=False,
            steer=False,
            subagents=False,
        )

    def can(self, session_capability: str) -> bool:
        return getattr(self.agent.session_capabilities, session_capability, None) is not None

    async def open(self, spec: SessionSpec) -> RuntimeSession:
        raise NotImplementedError("an `AcpRuntime` opens sessions, as it may need another process for one")

    def describe_failed_start(self, launch: Launch, error: Exception) -> str:
        advice = f"; list in runtimes.{self._driver.name}.mounts each folder outside /usr that it needs"
        return super().describe_failed_start(launch, error) + advice * self._driver.config.sandboxed

    def notification(self, method: str, params: JsonObject) -> None:
        turn = self.turns.get(str(params.get("sessionId")))
        if turn and method == CLIENT_METHODS["session_update"] and isinstance(params.get("update"), dict):
            turn.on_update(params["update"])

    def request(self, request_id: RequestId, method: str, params: JsonObject) -> bool:
        if method != CLIENT_METHODS["session_request_permission"]:
            return False
        # An agent's subagent may ask under a session id of its own.
        for turn in self.turns.values():
            with contextlib.suppress(ValidationError):
                turn.on_permission(request_id, schema.RequestPermissionRequest.model_validate(params))
                return True
        self.answer_permission(request_id, None)
        return True

    def answer_permission(self, request_id: RequestId, option: schema.PermissionOption | None) -> None:
        outcome: Any = schema.DeniedOutcome(outcome="cancelled")
        if option:
            outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        with contextlib.suppress(TurngateError):  # The process is lost, which its turn is told.
            self.peer.reply(request_id, to_json(schema.RequestPermissionResponse(outcome=outcome)))

    def unreadable(self, head: bytes) -> None:
        """A lost update costs only its display, but the agent would wait for ever for an answer."""
        if _REQUEST.search(head.partition(b'"params"')[0]):
            for turn in list(self.turns.values()):
                turn.fail("the agent sent a request that is too large to read")

    def prepare(self) -> Launch:
        driver = self._driver
        driver.folders(None).create()
        for folder in (self._workspace, self.home.root):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        if driver.config.sandboxed:
            writable = {HOME: self.home.root} | ({WORKSPACE: self._workspace} if self.builtins else {})
            self.isolation = Sandbox(driver, writable)
        else:
            self.isolation = NoSandbox(driver)
        self.isolation.routes[tool_server.PREFIX] = self.tools.handle
        values = self._values()
        for path, content in self.profile.filled_files(values).items():
            self.home.restore(path, content)
        for file in driver.home_files():
            text = fill(file.read_bytes().decode(errors="surrogateescape"), values)
            path = str(file.relative_to(driver.config.home or ""))
            self.home.restore(path, text.encode(errors="surrogateescape"), file.stat().st_mode & 0o700)
        environment = inherited_environment() | {"HOME": self._home_path} | self.profile.filled_env(values)
        environment |= {name: fill(value, values) for name, value in driver.own_variables().items()}
        # It starts in its home, because some programs run what a file in their working folder tells them to.
        return Launch(driver.command(), environment, Path(self._home_path))

    def _values(self) -> Values:
        endpoint, isolation, limits = self.endpoint, self.isolation, self._driver.settings.limits
        provider = self._driver.catalog.providers.get(endpoint.provider)
        timeout = round(limits.turn_timeout) + 1  # The gateway's own deadlines must come first.
        return {
            "model": self.told_model,
            "model_url": isolation.url + isolation.model_path(endpoint.provider, provider),
            "model_key": isolation.proxy.key,
            "context_window": endpoint.context_window or _DEFAULT_CONTEXT_WINDOW,
            "max_output_tokens": endpoint.max_output_tokens or _DEFAULT_OUTPUT_TOKENS,
            "tools_url": self.tools_url,
            "tools_key": self.tools.key,
            "tool_timeout": timeout,
            "tool_timeout_ms": min(timeout * 1000, 2**31 - 1),  # No JavaScript timer takes more.
            "home": self._home_path,
        }

    @property
    def tools_url(self) -> str:
        return f"{self.isolation.url}/{tool_server.PREFIX}"
