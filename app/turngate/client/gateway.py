"""The gateway as a whole: sessions, tokens, usage and server-tool requests."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
from msgspec import convert

from turngate.client.credentials import default_key, gateway_url
from turngate.client.in_process import AppTransport
from turngate.client.session import Session, Settings
from turngate.client.transport import Transport, new_key, nullable, segment
from turngate.protocol import views
from turngate.protocol.errors import TurngateError
from turngate.protocol.jsonio import JsonObject, decode
from turngate.protocol.log_events import Rating

if TYPE_CHECKING:
    from fastapi import FastAPI


@dataclass(frozen=True, kw_only=True)
class Token:
    """A dataclass, so that a web framework's route can return it as it is."""

    token: str = field(repr=False)
    expires_at: datetime


class Client:
    """`key` is an API key or a user's token.

    With no arguments, the address and key come from `TURNGATE_URL` and `TURNGATE_API_KEY`, or else are those
    of a gateway started in this folder. A `key` of None sends no key, so that a user's missing token never
    turns into the operator's key.

    `app` is a gateway in this process, from `create_app`. It is called with no socket, as the operator
    unless there is a `key`.

    `timeout` bounds each silence of the gateway. Calls that are safe to repeat, and event iteration,
    are retried through an outage of up to `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | msgspec.UnsetType | None = msgspec.UNSET,
        *,
        app: "FastAPI | None" = None,
        timeout: float = 60,
        patience: float = 60,
    ) -> None:
        if app is None:
            address = gateway_url(url)
            key = default_key(address) if key is msgspec.UNSET else key
            self._transport = Transport(address, key, timeout=timeout, retry_timeout=patience)
        elif url is None:
            self._transport = AppTransport(app, key, timeout=timeout, retry_timeout=patience)
        else:
            raise TypeError("give either url or app")
        self.url = str(self._transport.url)
        self._call = self._transport.call

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def create_session(
        self,
        *,
        agent: str | msgspec.UnsetType | None = msgspec.UNSET,
        runtime: str | None = None,
        model: str | None = None,
        model_settings: Settings | None = None,
        system_prompt: str | None = None,
        tools: Sequence[JsonObject] | None = None,
        subagents: bool | None = None,
        permissions: Literal["host", "jan"] | None = None,
        ephemeral: bool | None = None,
        title: str | None = None,
        metadata: JsonObject | None = None,
        owner: str | None = None,
        attributes: Mapping[str, str] | None = None,
        messages: Sequence[JsonObject] | None = None,
        idempotency_key: str | None = None,
    ) -> Session:
        """With no `agent`, the default preset applies. The operator's `agent=None` asks for no preset."""
        body = {
            "agent": nullable(agent),
            "runtime": runtime,
            "model": model,
            "modelSettings": model_settings,
            "systemPrompt": system_prompt,
            "tools": None if tools is None else list(tools),
            "subagents": subagents,
            "permissions": permissions,
            "ephemeral": ephemeral,
            "messages": None if messages is None else list(messages),
            "title": title,
            "metadata": metadata,
            "owner": owner,
            "attributes": None if attributes is None else dict(attributes),
        }
        created = await self._call("POST", "/v1/sessions", body, idempotency_key=idempotency_key or new_key())
        return self.session(created["id"])

    def session(self, session_id: str) -> Session:
        """A handle to an existing session. Nothing is sent until it is used."""
        return Session(self._transport, session_id)

    async def sessions(
        self,
        *,
        owner: str | None = None,
        agent: str | None = None,
        metadata: Mapping[str, str] | None = None,
        attributes: Mapping[str, str] | None = None,
        q: str | None = None,
        status: views.SessionStatus | None = None,
        rating: Rating | None = None,
        page_size: int | None = None,
    ) -> AsyncGenerator[views.Session]:
        """Most recently active first, through every page. `q` has words of a title or of any message."""
        query = {
            "owner": owner,
            "agent": agent,
            "q": q,
            "status": status,
            "rating": rating,
            "limit": page_size,
        }
        for name, entries in (("metadata", metadata), ("attributes", attributes)):
            query |= {f"{name}.{key}": value for key, value in (entries or {}).items()}
        async for entry in self._pages("sessions", query):
            yield convert(entry, views.Session)

    async def usage(self, *, owner: str | None = None) -> AsyncGenerator[views.UsageEntry]:
        async for entry in self._pages("usage", {"owner": owner}):
            yield convert(entry, views.UsageEntry)

    async def usage_summary(
        self, group_by: str = "day", *, since: date | str | None = None, until: date | str | None = None
    ) -> list[views.UsageGroup]:
        """By `owner`, `model`, `day` or `attributes.KEY`. A date or a time with no time zone is in UTC."""
        query = msgspec.to_builtins({"groupBy": group_by, "since": since, "until": until})
        return convert(await self._call("GET", "/v1/usage/summary", query=query), views.UsageSummary).groups

    async def export_user(self, user: str) -> AsyncGenerator[JsonObject]:
        """All that is kept of the user, one record at a time. Raises `unavailable` if it is cut short."""
        record: JsonObject = {}
        path = f"/v1/users/{segment(user)}/export"
        async with aclosing(self._transport.lines(path, "application/x-ndjson")) as lines:
            async for line in lines:
                yield (record := decode(line))
        if record.get("type") != "end":
            raise TurngateError("unavailable", "the export was cut short")

    async def erase_user(self, user: str) -> None:
        """Delete their sessions and files, revoke their tokens, and take their name off the ledger."""
        await self._call("DELETE", f"/v1/users/{segment(user)}")

    async def _pages(self, collection: str, query: JsonObject) -> AsyncGenerator[Any]:
        cursor = None
        while True:
            page = await self._call("GET", f"/v1/{collection}", query={**query, "cursor": cursor})
            for entry in page[collection]:
                yield entry
            if not (cursor := page["nextCursor"]) or not page[collection]:
                return

    async def mint_token(
        self,
        user: str,
        *,
        session_id: str | None = None,
        expires_in: int | None = None,
        attributes: Mapping[str, str] | None = None,
    ) -> Token:
        """A token for that user's browser, limited to one session if `session_id` is given.

        Sessions that are created with it get `attributes`.
        """
        body = {
            "user": user,
            "sessionId": session_id,
            "expiresIn": expires_in,
            "attributes": None if attributes is None else dict(attributes),
        }
        minted = await self._call("POST", "/v1/tokens", body)
        return convert({"token": minted["token"], "expires_at": minted["expiresAt"]}, Token)

    async def revoke_tokens(self, user: str) -> None:
        await self._call("DELETE", "/v1/tokens", query={"user": user})

    async def runtimes(self) -> JsonObject:
        """The runtimes with their models, and the agent presets, as `GET /v1/runtimes` gives them."""
        return dict(await self._call("GET", "/v1/runtimes"))

    async def requests(self) -> AsyncGenerator[views.Request]:
        """Open, then new, requests for server tools, for one connection. `ServerTools` builds on it."""
        async with aclosing(self._transport.lines("/v1/requests", "text/event-stream")) as lines:
            async for line in lines:
                if line.startswith(b"data:"):
                    yield msgspec.json.decode(line.removeprefix(b"data:"), type=views.Request)
