"""Gets one round's answer: from a fallback model, a shorter history or a repaired one, if that is needed."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from turngate.protocol import events
from turngate.protocol.conversation.messages import AssistantMessage, Message, SystemMessage
from turngate.protocol.conversation.parts import TextPart
from turngate.protocol.jsonio import JsonObject, encode
from turngate.protocol.models.settings import ModelSettings, NamedTool
from turngate.protocol.models.token_estimate import BYTES_PER_TOKEN, estimate_tokens
from turngate.protocol.tools import advertised_name
from turngate.protocol.utils.give_way import give_way
from turngate.runtime.agent import compaction
from turngate.runtime.agent.conversation import Conversation
from turngate.runtime.agent.history import note
from turngate.runtime.agent.model_view import REFUSED, UNFINISHED, Withheld
from turngate.runtime.agent.refusals import find_refused, may_be_about_content
from turngate.runtime.agent.session import TurnContext
from turngate.runtime.providers.base import CompletionRequest, Endpoint
from turngate.runtime.providers.bodies import request_body
from turngate.runtime.providers.continuation import ContinuedResponse, continue_instruction
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.response import ResponseBuilder

MAX_COMPACTIONS_PER_STEP = 4
PREFLIGHT_SHARE = 0.65
"""The estimated share of a known context window at which the history is compacted.

It leaves room for the answer, and for JSON and code, which take a third more tokens than the estimate.
"""
PROBE_TOKENS = 256
PROBE_ATTEMPTS = 2


class ModelCaller:
    def __init__(
        self,
        context: TurnContext,
        conversation: Conversation,
        system_prompt: str,
        emit: events.Emit,
        run_id: str | None,
    ) -> None:
        self._context = context
        self._conversation = conversation
        self._system = SystemMessage(system_prompt)
        self._tools: Sequence[JsonObject] = ()
        self._emit = emit
        self._run_id = run_id
        self._streaming: ResponseBuilder | None = None
        self.sent_text = ""
        """What a lost process had sent of the answer that is now asked for."""
        self._refused = False
        self._report: Iterator[int] = iter(())
        """What is left to do of `RequestLog.report` for the last request."""

    async def answer(self, step: int, tools: Sequence[JsonObject]) -> ResponseBuilder:
        """If every model fails, this raises the first one's error, with the words of the others."""
        config, session = self._context.runtime.config, self._context.session
        models = [session.model, *self._context.options.fallback_models]
        self._tools = tools
        errors: list[ProviderError] = []
        for model in models:
            if errors:
                self._emit(events.Retry(len(errors), len(models), 0, errors[-1].message))
            endpoint = (None if errors else session.endpoint) or config.endpoint(model)
            self._streaming = None
            try:
                response = await self._answer_from(endpoint, self._settings(step))
            except ProviderError as error:
                if self._streaming and self._streaming.started:
                    self._refused = may_be_about_content(error)
                    raise
                errors.append(error)
            else:
                self._streaming, self._conversation.follows_failure = None, False
                self.sent_text = ""
                return response
        errors[0].message = "; then ".join(error.message for error in errors)
        raise errors[0]

    def report_request(self) -> None:
        """Report the body of the request that is ending. Only then is it known how it was adapted."""
        for _ in self._report:
            pass

    def keep_partial_text(self, *, failed: bool) -> None:
        """Record what the model had said when it was cut off. Half-written calls are dropped."""
        if text := self._streaming.text if self._streaming else self.sent_text:
            fields = {REFUSED if self._refused else UNFINISHED: "error"} if failed else None
            self._conversation.record(AssistantMessage([TextPart(text)], fields))
        self._streaming, self.sent_text = None, ""

    def _settings(self, step: int) -> ModelSettings:
        options = self._context.options if step == 1 else self._context.options.after_first_round()
        settings = options.model_settings or ModelSettings()
        if self._run_id or not self._tools:
            return replace(settings, tool_choice=None)
        if isinstance(settings.tool_choice, NamedTool):
            return replace(settings, tool_choice=NamedTool(advertised_name(settings.tool_choice.name)))
        return settings

    async def _answer_from(self, endpoint: Endpoint, settings: ModelSettings) -> ResponseBuilder:
        """If the previous turn failed as well, a refusal starts a search of the history for its cause."""
        conversation = self._conversation
        if not conversation.follows_failure:
            return await self._answer_that_fits(endpoint, settings)
        # An answer that is refused after it has begun cannot be repeated, so then the search comes first.
        searched = False
        with contextlib.suppress(ProviderError):  # The request that follows reports the cause.
            if conversation.expects_refusal and not await self._accepts(endpoint, ()):
                conversation.withhold(await self._find_refused(endpoint) or ())
                searched = True
        try:
            response = await self._answer_that_fits(endpoint, settings)
        except ProviderError as error:
            if searched or (self._streaming and self._streaming.started) or not may_be_about_content(error):
                raise
            if (refused := await self._find_refused(endpoint)) is None:
                raise
        else:
            if searched or response.started or response.finish_reason != "content_filter":
                return response
            if (refused := await self._find_refused(endpoint)) is None:
                return response
        conversation.withhold(refused)
        return await self._answer_that_fits(endpoint, settings)

    async def _answer_that_fits(self, endpoint: Endpoint, settings: ModelSettings) -> ResponseBuilder:
        if window := await self._context.runtime.models.context_window(endpoint):
            fixed = compaction.size_of([self._system]) + len(encode(self._tools))
            room = int(window * BYTES_PER_TOKEN * PREFLIGHT_SHARE) - fixed
            if self._size(endpoint) > room > 0:
                await self._compact(endpoint, "preflight", room)
        compactions = 0
        while True:
            sent = self.sent_text
            response = ContinuedResponse(self._emit, sent) if sent else ResponseBuilder(self._emit)
            self._streaming = response
            try:
                return await self._complete(endpoint, self._request(endpoint, settings), response)
            except ProviderError as error:
                compactions += 1
                if not error.overflow or response.started or compactions > MAX_COMPACTIONS_PER_STEP:
                    raise
                if not await self._compact(endpoint, "context_overflow", self._size(endpoint)):
                    raise

    async def _find_refused(self, endpoint: Endpoint) -> list[Withheld] | None:
        earlier = self._conversation.resolved(endpoint.name)[: self._conversation.start]
        return await find_refused(earlier, endpoint.name, lambda without: self._accepts(endpoint, without))

    async def _accepts(self, endpoint: Endpoint, without: Sequence[Withheld]) -> bool:
        """Send a probe, whose answer nobody sees."""
        endpoint = dataclasses.replace(endpoint, max_attempts=min(endpoint.max_attempts, PROBE_ATTEMPTS))
        request = self._request(endpoint, ModelSettings(max_output_tokens=PROBE_TOKENS), without)
        try:
            response = await self._complete(endpoint, request, ResponseBuilder())
        except ProviderError as error:
            if may_be_about_content(error):
                return False
            raise
        return response.finish_reason != "content_filter"

    def _request(
        self, endpoint: Endpoint, settings: ModelSettings, without: Sequence[Withheld] = ()
    ) -> CompletionRequest:
        messages = [self._system, *self._conversation.for_model(endpoint.name, without)]
        schema = None if self._run_id else self._context.options.output_schema
        if cut := "" if self.sent_text.isspace() else self.sent_text:
            messages += [AssistantMessage([TextPart(cut)]), note(continue_instruction(cut))]
        session_id = self._context.session.id
        return CompletionRequest(session_id, messages, self._tools, self._run_id, settings, schema, cut)

    def _size(self, endpoint: Endpoint) -> int:
        return compaction.size_of(self._conversation.resolved(endpoint.name))

    async def _complete(
        self, endpoint: Endpoint, request: CompletionRequest, response: ResponseBuilder
    ) -> ResponseBuilder:
        context = self._context

        def report() -> Iterator[int]:
            if log := context.session.request_log:
                body = response.request_body or request_body(endpoint, request)
                yield from log.report(endpoint.name, body, request.messages, context.emit)

        self._report = report()
        try:
            await context.runtime.models.complete(
                endpoint, request, response, self._emit, context.backpressure
            )
        finally:
            for size in self._report:  # An interrupt has finished the report, so it never waits here.
                await give_way(size)
        # The answer and its calls are written next, all at once.
        await context.backpressure()
        await give_way(response.size)
        return response

    async def _compact(self, endpoint: Endpoint, reason: events.CompactionReason, too_large: int) -> bool:
        """True if the history was shortened. If the summary fails, the history stays as it was."""

        async def ask(messages: list[Message]) -> ResponseBuilder:
            request = CompletionRequest(self._context.session.id, messages, run_id=self._run_id)
            return await self._complete(endpoint, request, ResponseBuilder())

        conversation = self._conversation
        work = compaction.plan(conversation.resolved(endpoint.name), conversation.start, too_large)
        if work is None:
            return False
        self._emit(events.Compaction("started", reason))
        try:
            summary, usage = await compaction.summarize(work, ask)
        except ProviderError:
            self._emit(events.Compaction("failed", reason))
            if reason == "preflight":
                return False  # The size was only an estimate, so the request may still pass.
            raise
        conversation.replace(work.history(summary), work.start)
        read = (usage and usage.prompt_tokens) or estimate_tokens(compaction.size_of(work.older))
        report = events.CompactionReport(endpoint.model, read, summary, usage)
        self._emit(events.Compaction("finished", reason, len(work.older), report if work.older else None))
        return True
