"""A session while it is open in one runtime process: keeping it up to date, and sending it messages."""

import asyncio
import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from turngate.drivers.base import Runtime, RuntimeSession
from turngate.protocol.conversation.parts import TextPart, as_parts
from turngate.protocol.tools import Tool
from turngate.sessions.files.content import FileExpander
from turngate.sessions.machine import effects
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.listener import RuntimeListener
from turngate.sessions.resources import SharedResources
from turngate.store.base import StoreError

STORE_RETRY_DELAY = 1.0


@dataclasses.dataclass
class LoadedSession:
    resources: SharedResources
    process: Runtime
    driver: RuntimeSession
    """The driver's handle on the session. Nothing else holds it."""
    config: Config
    """The configuration that the process was given, which may be older than the session's."""
    tools: list[Tool]
    """The tools that the process was given."""
    expander: FileExpander
    new_listener: Callable[[], RuntimeListener]
    _waiting: list[effects.RuntimeMessage] = dataclasses.field(default_factory=list)
    _sending: asyncio.Task[None] | None = None

    def must_reopen(self, config: Config, *, loses_history: bool) -> bool:
        """Whether `config` has a change that a runtime takes only when it opens a session."""
        given = self.config
        prompt = given.system_prompt
        if prompt and given.prompt_date and config.prompt_date and loses_history:
            # A new date is not worth the exact history, so it goes with each turn's input instead.
            prompt = prompt.replace(given.prompt_date, config.prompt_date)
        return (
            config.system_prompt not in (given.system_prompt, prompt)
            or config.subagents != given.subagents
            or (config.model != given.model and not self.process.capabilities.model_change)
        )

    async def update(self, config: Config) -> None:
        """Between turns, give the process this model and these tools."""
        if not self.process.alive:
            return
        if config.model != self.config.model:
            await self.driver.set_model(str(self.resources.catalog.route(config.model)))
            self.config.model = config.model
        if (tools := config.offered) != self.tools:
            await self.driver.set_tools(tools)
            self.tools = tools

    def offer_tools(self, tools: list[Tool]) -> None:
        """During a turn, give the process these tools, if it can take them."""
        if self.process.capabilities.live_tools and tools != self.tools:
            self.driver.offer_tools(tools)
            self.tools = tools

    def send(self, message: effects.RuntimeMessage) -> None:
        """A result with files waits while they are read from the store. Later messages wait behind it."""
        if isinstance(message, effects.SendTurn):  # Its files are already read, and the last turn is over.
            self.drop_waiting()
        if not (self._waiting or _has_files(message)):
            send_message(self.driver, message, self.new_listener)
            return
        self._waiting.append(message)
        if len(self._waiting) == 1:
            self._sending = self.resources.spawn(self._send_in_order(self._waiting))

    def drop_waiting(self) -> None:
        if self._sending:
            self._sending.cancel()
        self._waiting, self._sending = [], None
        self.expander.sent.texts.clear()

    async def _send_in_order(self, waiting: list[effects.RuntimeMessage]) -> None:
        while waiting:
            try:
                message = await self._with_files(waiting[0])
            except StoreError:  # The turn's time limit ends these retries.
                await asyncio.sleep(STORE_RETRY_DELAY)
                continue
            send_message(self.driver, message, self.new_listener)
            del waiting[0]

    async def _with_files(self, message: effects.RuntimeMessage) -> effects.RuntimeMessage:
        if not isinstance(message, effects.SendResult):
            return message
        content = await self.expander.content(message.result.content)
        self.expander.sent.expect_echo(as_parts(content), as_parts(message.result.content))
        return effects.SendResult(message.runtime_id, replace(message.result, content=content))


def _has_files(message: effects.RuntimeMessage) -> bool:
    parts = as_parts(message.result.content) if isinstance(message, effects.SendResult) else ()
    return not all(isinstance(part, TextPart) for part in parts)


def send_message(
    to: RuntimeSession, message: effects.RuntimeMessage, new_listener: Callable[[], RuntimeListener]
) -> None:
    match message:
        case effects.SendTurn(None, after_round, options):
            to.continue_turn(after_round, new_listener(), options)
        case effects.SendTurn(content, _, options) if content is not None:
            to.start_turn(content, new_listener(), options)
        case effects.SendSteer(text):
            to.steer(text)
        case effects.SendInterrupt():
            to.interrupt()
        case effects.SendEdit(runtime_id, args):
            to.edit_call(runtime_id, args)
        case effects.SendResult(runtime_id, result):
            to.respond_tool(runtime_id, result)
        case effects.SendDecision(runtime_id, decision, reason):
            to.respond_permission(runtime_id, decision, reason)
