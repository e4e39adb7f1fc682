"""One session."""

import asyncio
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import UNSET, UnsetType, convert
from msgspec.structs import replace

from turngate.client.errors import TurnError
from turngate.client.event_stream import Event, stream_events
from turngate.client.output import OutputType
from turngate.client.transport import Transport, new_key, nullable, segment
from turngate.protocol import views
from turngate.protocol.conversation.parts import JsonContent
from turngate.protocol.conversation.uploads import MAX_FILE_BYTES
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject
from turngate.protocol.log_events import Decision, Rating
from turngate.protocol.models.settings import ModelSettings
from turngate.protocol.tools import Approval

Settings = ModelSettings | JsonObject
"""A dict has the keys of the API, such as `topP`."""
IfBusy = Literal["reject", "queue"]
Origin = Literal["user", "app"]


class Session:
    """A handle from `Client`. It holds no connection and no state, and needs no closing."""

    def __init__(self, transport: Transport, session_id: str) -> None:
        self.id = session_id
        self._transport = transport
        self._call = transport.call
        self._path = f"/v1/sessions/{segment(session_id)}"

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    async def info(self) -> views.Session:
        return convert(await self._call("GET", self._path), views.Session)

    async def update(
        self,
        *,
        title: str | None = None,
        metadata: JsonObject | None = None,
        allowed_tools: list[str] | None = None,
        model_settings: Settings | None = None,
        agent: str | UnsetType | None = UNSET,
        system_prompt: str | UnsetType | None = UNSET,
        attributes: Mapping[str, str] | None = None,
    ) -> views.Session:
        """The last three are the operator's. `system_prompt=None` returns to the preset's."""
        body = {
            "title": title,
            "metadata": metadata,
            "allowedTools": allowed_tools,
            "modelSettings": model_settings,
            "agent": nullable(agent),
            "systemPrompt": nullable(system_prompt),
            "attributes": None if attributes is None else dict(attributes),
        }
        return convert(await self._call("PATCH", self._path, body), views.Session)

    async def delete(self) -> None:
        await self._call("DELETE", self._path, done_if="not_found")

    async def set_model(self, model: str) -> None:
        await self._call("PUT", f"{self._path}/model", {"model": model})

    async def set_tools(self, tools: Sequence[JsonObject]) -> views.Tools:
        """Replace the session's own tools."""
        body = {"tools": list(tools)}
        return convert(await self._call("PUT", f"{self._path}/tools", body), views.Tools)

    async def reset(self) -> None:
        await self._call("POST", f"{self._path}/reset", repeatable=False)

    async def truncate(self, before_turn_id: str) -> None:
        """Drop that turn and all later ones from the conversation."""
        await self._call("POST", f"{self._path}/truncate", {"beforeTurnId": before_turn_id}, repeatable=False)

    async def fork(
        self, *, before_turn_id: str | None = None, through_turn_id: str | None = None
    ) -> "Session":
        body = {"beforeTurnId": before_turn_id, "throughTurnId": through_turn_id}
        forked = await self._call("POST", f"{self._path}/fork", body, idempotency_key=new_key())
        return Session(self._transport, forked["id"])

    async def messages(self, *, before: str | None = None, limit: int | None = None) -> views.MessagePage:
        """The newest page, oldest first. Pass its `next_cursor` as `before` for the page before it."""
        page = await self._call("GET", f"{self._path}/messages", query={"before": before, "limit": limit})
        return convert(page, views.MessagePage)

    async def upload(
        self, file: bytes | str | os.PathLike[str], *, filename: str | None = None
    ) -> views.File:
        """Store a file, given as its bytes or its path. Put the result's `part` in an input or a result."""
        data = file if isinstance(file, bytes) else await asyncio.to_thread(_read_start, file)
        filename = filename or ("file" if isinstance(file, bytes) else Path(file).name)
        if len(data) > MAX_FILE_BYTES:
            raise TurngateError("too_large", f"'{filename}' is over the {MAX_FILE_BYTES} byte cap")
        stored = await self._call("POST", f"{self._path}/files", data, query={"filename": filename})
        return convert(stored, views.File)

    async def download(self, file_id: str) -> bytes:
        return await self._transport.download(f"{self._path}/files/{segment(file_id)}")

    async def list_workspace(self, path: str = "") -> list[views.WorkspaceEntry]:
        """A folder of the session's workspace, on a runtime that has one."""
        folder = await self._call("GET", self._workspace(path), query={"type": "directory"})
        return convert(folder, views.WorkspaceFolder).entries

    async def read_workspace(self, path: str) -> bytes:
        """A file of the session's workspace."""
        return await self._transport.download(self._workspace(path), {"type": "file"})

    def _workspace(self, path: str) -> str:
        return "/".join([self._path, "workspace", *(segment(part) for part in path.split("/") if part)])

    def events(self, *, after: int | None = None) -> AsyncGenerator[Event]:
        """Events after that `seq`, or from when iteration begins, until the session is deleted."""
        return stream_events(self._transport, self._path, after)

    async def start_turn(
        self,
        input: JsonContent,
        *,
        context: str | None = None,
        model_settings: Settings | None = None,
        output_schema: JsonObject | None = None,
        if_busy: IfBusy = "reject",
        replace_turn_id: str | None = None,
        idempotency_key: str | None = None,
        origin: Origin | None = None,
        enforce_quota: bool | None = None,
        run_at: datetime | None = None,
    ) -> views.Turn:
        """Returns once the turn is accepted, or is scheduled for `run_at`, which needs a time zone.

        The last three are the operator's.
        """
        body = {
            "input": input,
            "context": context,
            "modelSettings": model_settings,
            "outputSchema": output_schema,
            "replaceTurnId": replace_turn_id,
            "ifBusy": if_busy,
            "origin": origin,
            "enforceQuota": enforce_quota,
            "runAt": run_at,
            "idempotencyKey": idempotency_key or new_key(),
        }
        return convert(await self._call("POST", f"{self._path}/turns", body), views.Turn)

    async def ask(
        self,
        input: JsonContent,
        *,
        context: str | None = None,
        model_settings: Settings | None = None,
        output_schema: JsonObject | None = None,
        output_type: Any = None,
        if_busy: IfBusy = "reject",
        idempotency_key: str | None = None,
        origin: Origin | None = None,
        enforce_quota: bool | None = None,
    ) -> views.Turn:
        """Run a turn to its end. Raises `TurnError` if it fails.

        With `output_type`, the turn's `output` is a value of that type.
        """
        if output_type is not None and output_schema is not None:
            raise TypeError("give output_type or output_schema, not both")
        typed = None if output_type is None else OutputType(output_type)
        turn = await self.start_turn(
            input,
            context=context,
            model_settings=model_settings,
            output_schema=typed.schema if typed else output_schema,
            if_busy=if_busy,
            idempotency_key=idempotency_key,
            origin=origin,
            enforce_quota=enforce_quota,
        )
        turn = _raise_if_failed(await self.wait(turn.turn_id))
        if typed is None or turn.stop_reason != "completed":
            return turn
        try:
            return replace(turn, output=typed.convert(turn.output))
        except ValueError as error:
            raise TurnError(f"the output does not fit output_type: {error}", turn) from error

    async def stream(
        self,
        input: JsonContent,
        *,
        context: str | None = None,
        model_settings: Settings | None = None,
        output_schema: JsonObject | None = None,
        if_busy: IfBusy = "reject",
        allow_rewind: bool = False,
        origin: Origin | None = None,
        enforce_quota: bool | None = None,
    ) -> AsyncGenerator[Event]:
        """Run a turn and yield its events, the last being `turn/completed`. Leaving does not stop it.

        Raises `TurnError` after the last event of a failed turn. It also raises it when a retry of the model
        withdraws text that was already yielded, unless the caller handles `turn/rewound` and says so
        with `allow_rewind`.
        """
        seq = (await self.info()).seq
        turn = await self.start_turn(
            input,
            context=context,
            model_settings=model_settings,
            output_schema=output_schema,
            if_busy=if_busy,
            origin=origin,
            enforce_quota=enforce_quota,
        )
        turn_id = turn.turn_id
        last_text_seq = 0
        async with aclosing(self._rest_of_turn(turn_id, seq)) as events:
            async for event in events:
                if event.text:
                    last_text_seq = event.seq
                rewinds_text = event.method == "turn/rewound" and event.params["afterSeq"] < last_text_seq
                if rewinds_text and not allow_rewind:
                    detail = "the model call is being retried, so its text is void; wait() gives the answer"
                    raise TurnError(detail, await self.turn(turn_id))
                yield event
        if event.params["stopReason"] == "error":
            _raise_if_failed(await self.turn(turn_id))

    async def turn(self, turn_id: str) -> views.Turn:
        return convert(await self._call("GET", f"{self._path}/turns/{segment(turn_id)}"), views.Turn)

    async def model_requests(self, turn_id: str) -> list[views.ModelRequest]:
        """What that turn sent to its models. For the operator only."""
        path, found, cursor = f"{self._path}/turns/{segment(turn_id)}/model-requests", [], None
        while True:
            page = convert(await self._call("GET", path, query={"cursor": cursor}), views.ModelRequests)
            found += page.requests
            if (cursor := page.next_cursor) is None:
                return found

    async def wait(self, turn_id: str) -> views.Turn:
        """The turn, once it has ended, whether or not it failed."""
        while True:
            seq = (await self.info()).seq  # First, so that an ending cannot fall between the two reads.
            if (turn := await self.turn(turn_id)).status == "ended":
                return turn
            try:
                async for _ in self._rest_of_turn(turn_id, seq):
                    pass
                return await self.turn(turn_id)
            except TurngateError as error:
                if error.kind != "bad_cursor":  # A power cut lost some events, but the turn is still there.
                    raise

    async def _rest_of_turn(self, turn_id: str, after: int) -> AsyncGenerator[Event]:
        async with aclosing(self.events(after=after)) as events:
            async for event in events:
                if event.turn_id == turn_id:
                    yield event
                    if event.method == "turn/completed":
                        return
        raise TurngateError("not_found", "the session was deleted before the turn ended")

    async def rate(self, turn_id: str, rating: Rating | None, *, comment: str | None = None) -> None:
        """Rate a turn that has ended. None takes the rating back."""
        body = {"rating": nullable(rating), "comment": comment}
        await self._call("PUT", f"{self._path}/turns/{segment(turn_id)}/feedback", body)

    async def steer(self, input: JsonContent, *, idempotency_key: str | None = None) -> None:
        body = {"input": input, "idempotencyKey": idempotency_key or new_key()}
        await self._call("POST", f"{self._path}/steer", body)

    async def interrupt(self, turn_id: str | None = None) -> None:
        """End that turn, or else the running one."""
        await self._call("POST", f"{self._path}/interrupt", {"turnId": turn_id}, repeatable=bool(turn_id))

    async def decide(
        self,
        request_id: str,
        decision: Decision,
        *,
        args: JsonObject | None = None,
        reason: str | None = None,
    ) -> None:
        """Answer a permission request. `args` replace the call's, and the model reads `reason`."""
        body = {"decision": decision, "args": args, "reason": reason}
        await self._call("POST", f"{self._path}/permission-requests/{segment(request_id)}", body)

    async def claim(self, request_id: str, *, approval: Approval | None = None) -> str:
        """Win the right to run a tool call, and return the key to answer with. Raises if another has it.

        With `approval`, a call that nobody has approved is put to a person, and this raises `not_pending`.
        """
        key = new_key()
        body = {"claimKey": key, "approval": approval}
        await self._call("POST", f"{self._path}/tool-requests/{segment(request_id)}/claim", body)
        return key

    async def answer(
        self,
        request_id: str,
        content: JsonContent,
        *,
        claim_key: str | None = None,
        is_error: bool = False,
        details: JsonObject | None = None,
        context: str | None = None,
    ) -> None:
        body = {
            "content": content,
            "isError": is_error,
            "details": details,
            "context": context,
            "claimKey": claim_key,
        }
        await self._call("POST", f"{self._path}/tool-requests/{segment(request_id)}", body)


def _read_start(path: str | os.PathLike[str]) -> bytes:
    with Path(path).expanduser().open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _raise_if_failed(turn: views.Turn) -> views.Turn:
    if turn.stop_reason == "error":
        raise TurnError(f"the turn failed: {turn.error}", turn)
    return turn
