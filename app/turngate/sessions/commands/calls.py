"""What an authorized caller does with a session's tool calls: claims, results and decisions."""

from collections.abc import Hashable, Mapping
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from turngate.access.caller import Caller
from turngate.protocol.conversation.content import check_caller_content
from turngate.protocol.conversation.messages import MAX_ARGUMENT_DEPTH
from turngate.protocol.errors import TurngateError
from turngate.protocol.ids import digest, is_id
from turngate.protocol.jsonio import JsonObject, encode, too_deep
from turngate.protocol.limits import MAX_EDIT_BYTES
from turngate.protocol.log_events import RequestAnswer
from turngate.protocol.tools import Answer, Approval
from turngate.sessions.commands.files import FileCommands
from turngate.sessions.commands.turns import encode_for_frame
from turngate.sessions.idempotency import request_digest
from turngate.sessions.machine import choices, records


class CallCommands(FileCommands):
    async def claim(
        self,
        caller: Caller,
        request_id: str,
        key: str,
        holder: Hashable | None = None,
        approval: Approval = False,
    ) -> None:
        """`holder` is the claiming socket, which must call `socket_closed` when it closes.

        `approval` is what the claimant's handler needs, whatever the session declares.
        """
        with self._step() as machine:
            machine.calls.check_page(request_id, holder)
            machine.calls.require_approval(request_id, key, approval, operator=caller.operator)
            machine.calls.claim(request_id, key, holder, operator=caller.operator)
        await self.flush()

    async def expire_claim(self, request_id: str) -> None:
        """Give up on a claim. A `read` call can be claimed again, and any other is resolved as `unknown`."""
        with self._step() as machine:
            machine.calls.expire_claim(request_id)
        await self.flush()

    async def release_claim(self, caller: Caller, request_id: str, key: str) -> None:
        """Give back a claim on a call that was never begun, so that another client may claim it."""
        with self._step() as machine:
            machine.calls.release(request_id, key, operator=caller.operator)
        await self.flush()

    async def respond(
        self,
        caller: Caller,
        request_id: str,
        content: Any,
        *,
        is_error: bool = False,
        details: JsonObject | None = None,
        context: str | None = None,
        key: str | None = None,
    ) -> None:
        if not caller.operator and self.active_turn and self.active_turn.context_from_hook:
            context = None
        content = check_caller_content(content, "content", allow_empty=True)
        content, file_bytes = await self._accept_files(caller, content, is_input=False)
        answer = Answer(content, is_error, details, context)
        if context is not None:
            choices.require((await self.capabilities()).newest_context, "a context in a tool's answer")
        encode_for_frame(answer, "content", reserve=file_bytes)
        try:
            with self._step() as machine:
                machine.calls.answer(request_id, answer, key, operator=caller.operator)
        except TurngateError as error:
            if key is None or not await self._is_repeat(error, request_id, digest(key)):
                raise
        await self.flush()

    async def decide(self, answers: Mapping[str, RequestAnswer], socket: Hashable | None = None) -> None:
        """Take decisions by request id, all or none. Repeating an edit does nothing."""
        # Without the lock, a later decision could allow the original call while its edit is being checked.
        async with self.lock:
            checked, receipts = {}, {}
            for request_id, answer in answers.items():
                args = None
                if answer.args is not None:
                    receipts[request_id] = request_digest(answer)
                    try:
                        args = await self._check_edit(request_id, answer.args)
                    except TurngateError as error:
                        if await self._is_repeat(error, request_id, receipts[request_id]):
                            continue
                        raise
                checked[request_id] = replace(answer, args=args)
            with self._step() as machine:
                machine.calls.decide(checked)
                if machine.active and machine.calls.page_acted(socket, machine.active):
                    machine.pages_changed()
                for request_id, receipt in receipts.items():
                    self.log.put(records.ANSWERED + request_id, receipt)
        await self.flush()

    async def _check_edit(self, request_id: str, posted: JsonObject) -> JsonObject | None:
        """The edited arguments once they have passed every check, or None if the edit changes nothing."""
        if (edit := self.machine.calls.read_edit(request_id, posted)) is None:
            return None
        tool, args = edit
        if len(encoded := Raw(encode(args))) > MAX_EDIT_BYTES:
            raise TurngateError("too_large", f"args: they are over {MAX_EDIT_BYTES} bytes")
        if too_deep(bytes(encoded), MAX_ARGUMENT_DEPTH):
            raise TurngateError("too_large", f"args: they nest deeper than {MAX_ARGUMENT_DEPTH} levels")
        self.check_memory(len(encoded))
        owner = self.owner_or_id
        if problem := await self.resources.checker.check_arguments(owner, tool.schema, encoded):
            raise TurngateError(
                "invalid_request", f"args do not match the schema of '{tool.name}': {problem}"
            )
        # The hook may refuse. If it asks for approval, this decision is that approval.
        await self.resources.hooks.screen_call(self.id, self.config, tool.name, encoded)
        return args

    async def _is_repeat(self, error: TurngateError, request_id: str, receipt: str) -> bool:
        """Whether a request is no longer pending because this same answer has resolved it."""
        if error.kind != "not_pending" or not is_id(request_id):
            return False
        await self.flush()
        return await self.archive.record(records.ANSWERED + request_id, str) == receipt
