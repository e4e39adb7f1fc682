"""A session's events over a WebSocket: each once and in order, however often the connection drops."""

from collections.abc import AsyncGenerator

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from turngate.client.retry import Backoff
from turngate.client.transport import Transport, error_from_response
from turngate.protocol.errors import KIND_OF_CLOSING, Closing, TurngateError
from turngate.protocol.jsonio import JsonObject

_FINAL_CLOSES = {code for code in Closing if code >= 4000}
"""Connecting again would end in the same way."""


class Event(msgspec.Struct, frozen=True):
    """One notification of a session's log."""

    method: str
    params: JsonObject

    @property
    def seq(self) -> int:
        return int(self.params["seq"])

    @property
    def turn_id(self) -> str | None:
        return self.params.get("turnId")

    @property
    def text(self) -> str:
        """The next piece of the answer; empty for any event but `item/token`."""
        return str(self.params["event"]["text"]) if self.method == "item/token" else ""


_decode: msgspec.json.Decoder[Event | list[Event]] = msgspec.json.Decoder(Event | list[Event])


async def stream_events(transport: Transport, path: str, after: int | None) -> AsyncGenerator[Event]:
    backoff = Backoff(transport.retry_timeout)
    while True:
        query = "batch=1" if after is None else f"batch=1&after={after}"
        try:
            async with transport.open_socket(f"{path}/ws?{query}") as socket:
                transport.mark_reached()
                while True:
                    frames = _decode.decode(await socket.recv(decode=False))
                    for event in frames if isinstance(frames, list) else (frames,):
                        if event.method == "session/attached":
                            backoff.restart_timeout()
                            after = event.params["session"]["seq"] if after is None else after
                            continue
                        backoff.reset()
                        after = event.seq
                        yield event
                        if event.method == "session/deleted":
                            return
        except (OSError, WebSocketException) as error:
            await backoff.pause_or_raise(_to_error(transport, error))


def _to_error(transport: Transport, error: Exception) -> TurngateError:
    if isinstance(error, InvalidStatus):
        return error_from_response(error.response.status_code, bytes(error.response.body or b""))
    if isinstance(error, ConnectionClosed) and (close := error.rcvd) and close.code in _FINAL_CLOSES:
        kind = KIND_OF_CLOSING.get(close.code, "unavailable")
        final = TurngateError(kind, close.reason or f"the socket was closed with code {close.code}")
        if close.code == Closing.DAMAGED:
            final.status, final.retryable = 500, False
        return final
    return transport.unreachable(error)
