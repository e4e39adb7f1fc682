"""The pieces that a scripted reply is built from. `tests.support.provider` teaches their use."""

import asyncio
import itertools
import json
import threading
from concurrent.futures import Future
from dataclasses import dataclass

from tests.support.waiting import until

_call_numbers = itertools.count(1)


class Text:
    """Answer text, one delta for each chunk. A plain string in a reply is `Text(string)`."""

    def __init__(self, *chunks):
        self.chunks = chunks


class Reasoning:
    """Reasoning text, one delta for each chunk. Where the API signs or encrypts it, that is `SIGNATURE`."""

    SIGNATURE = "scripted-signature"

    def __init__(self, *chunks):
        self.chunks = chunks


@dataclass
class Bulk:
    """`count` text deltas of `size` characters, written as fast as the client reads them."""

    count: int
    size: int = 8

    @property
    def chunks(self):
        """Each is its own number, padded with dots, so a lost or repeated one shows in `text`."""
        return (f"{number} ".rjust(self.size, ".")[-self.size :] for number in range(self.count))

    @property
    def text(self):
        return "".join(self.chunks)


class Call:
    """A tool call. `args` is JSON data, or a string that is sent as it is; it arrives in two fragments.

    `name` becomes `host__<name>` when only that is on offer. Without `id` it gets one never used before.
    """

    def __init__(self, name, args=None, *, id=None):
        self.name = name
        self.arguments = args if isinstance(args, str) else json.dumps({} if args is None else args)
        self.id = id

    def resolve(self, offered):
        """Return the id and the name to send."""
        prefixed = f"host__{self.name}"
        name = prefixed if self.name not in offered and prefixed in offered else self.name
        return self.id or f"call_{next(_call_numbers)}", name

    @property
    def fragments(self):
        middle = len(self.arguments) // 2
        return [part for part in (self.arguments[:middle], self.arguments[middle:]) if part]


@dataclass
class Usage:
    """The reply's usage, wherever it stands in the reply. `prompt` includes `cached` and `cache_write`."""

    prompt: int = 10
    completion: int = 5
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0


class NoUsage:
    """The reply reports no usage."""


@dataclass
class Finish:
    """The finish reason, in OpenAI's words (`length`), in place of `stop` or `tool_calls`."""

    reason: str
    detail: str | None = None


@dataclass
class HttpError:
    """An HTTP error in place of the stream. Only a `Gate` or a `Pause` may come before it."""

    status: int = 500
    message: str = "the scripted provider failed"
    headers: dict | None = None
    code: str | None = None
    body: object = None  # JSON data or text that is sent in place of the API's own error object


@dataclass
class StreamError:
    """An error object inside the 200 stream, which then ends."""

    message: str = "the scripted stream failed"


@dataclass
class Cut:
    """End the stream here with no closing records: drop the connection, or if `clean`, end the body."""

    clean: bool = False


class Raw:
    """Bytes written as they are, one write each. A reply that ends in `Raw` gets no closing records."""

    def __init__(self, *writes):
        self.writes = [write.encode() if isinstance(write, str) else write for write in writes]


@dataclass
class Pause:
    """Wait `seconds`, to pace a stream. To order events, use a `Gate`."""

    seconds: float


class Gate:
    """Hold every stream that gets here until `open()`. As the first piece, it holds the headers too."""

    def __init__(self):
        self.arrivals = 0
        self._opened = Future()
        self._lock = threading.Lock()

    def open(self):
        with self._lock:
            if not self._opened.done():
                self._opened.set_result(None)

    async def reached(self, arrivals=1):
        """Wait until that many streams have got here."""
        await until(lambda: self.arrivals >= arrivals)

    async def hold(self):
        self.arrivals += 1
        await asyncio.shield(asyncio.wrap_future(self._opened))
