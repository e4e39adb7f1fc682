"""A session's events over a WebSocket: each once and in order, however often the connection drops."""

from collections.abc import AsyncGenerator

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from turngate.client.retry import Backoff
from turngate.client.transport import Transport, error_from_response
from turngate.protocol.errors import ErrorKind, TurngateError
from turngate.protocol.jsonio import JsonObject

_DAMAGED = 4500
_FINAL_CLOSES: dict[int, ErrorKind] = {
    4401: "unauthenticated",
    4404: "not_found",
    4409: "bad_cursor",
    4429: "quota",
    _DAMAGED: "unavailable",
}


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
    if isinstance(error, ConnectionClosed) and error.rcvd and (kind := _FINAL_CLOSES.get(error.rcvd.code)):
        final = TurngateError(kind, error.rcvd.reason or f"the socket was closed with code {error.rcvd.code}")
        if error.rcvd.code == _DAMAGED:
            final.status, final.retryable = 500, False
        return final
    return transport.unreachable(error)
