"""A session's events over a WebSocket: each once and in order, however often the connection drops."""

from collections.abc import AsyncGenerator

import msgspec
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from turngate.client.records import Event
from turngate.client.retry import Backoff
from turngate.client.transport import MAX_FRAME_BYTES, Transport, refusal
from turngate.protocol.errors import ErrorKind, TurngateError

_DAMAGED = 4500
_FINAL_CLOSES: dict[int, ErrorKind] = {
    4401: "unauthenticated",
    4404: "not_found",
    4409: "bad_cursor",
    4429: "quota",
    _DAMAGED: "unavailable",
}
_decode: msgspec.json.Decoder[Event | list[Event]] = msgspec.json.Decoder(Event | list[Event])


async def follow(transport: Transport, path: str, after: int | None) -> AsyncGenerator[Event]:
    backoff = Backoff(transport.patience)
    while True:
        try:
            async with _connect(transport, path, after) as socket:
                transport.note_contact()
                while True:
                    frames = _decode.decode(await socket.recv(decode=False))
                    for event in frames if isinstance(frames, list) else (frames,):
                        if event.method == "session/attached":
                            backoff.renew_patience()
                            after = event.params["session"]["seq"] if after is None else after
                            continue
                        backoff.reset()
                        after = event.seq
                        yield event
                        if event.method == "session/deleted":
                            return
        except (OSError, WebSocketException) as error:
            await backoff.pause_or_raise(_explain(transport, error))


def _connect(transport: Transport, path: str, after: int | None) -> connect:
    query = "batch=1" if after is None else f"batch=1&after={after}"
    return connect(
        f"ws{str(transport.url).removeprefix('http').rstrip('/')}{path}/ws?{query}",
        additional_headers=transport.headers,
        open_timeout=transport.timeout,
        max_size=MAX_FRAME_BYTES,
        compression=None,
    )


def _explain(transport: Transport, error: Exception) -> TurngateError:
    if isinstance(error, InvalidStatus):
        return refusal(error.response.status_code, bytes(error.response.body or b""))
    if isinstance(error, ConnectionClosed) and error.rcvd and (kind := _FINAL_CLOSES.get(error.rcvd.code)):
        final = TurngateError(kind, error.rcvd.reason or f"the socket was closed with code {error.rcvd.code}")
        if error.rcvd.code == _DAMAGED:
            final.status, final.retryable = 500, False
        return final
    return transport.unreachable(error)
