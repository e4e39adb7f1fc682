"""A scripted model server: real HTTP on loopback, served from a background thread.

    from tests.support.provider import Call, Gate, HttpError, Provider, Reasoning, Text, Usage

    with Provider() as provider:              # Provider(key="k") answers 401 to any other key
        base_url = provider.url               # http://127.0.0.1:<port>/v1; its one model is "scripted"

        # Each reply() queues the answer to one request. A plain string is one text delta.
        provider.reply(Reasoning("hm"), Call("weather", {"city": "Oslo"}), Call("clock"))
        provider.reply(Text("It is ", "cold."), Usage(prompt=30, completion=4))
        provider.reply(HttpError(429, "slow down", {"Retry-After": "1"}))

        gate = Gate()                         # holds the stream between two pieces
        provider.reply("before", gate, "after")
        await gate.reached(); ...; gate.open()

        # With the queue empty, `respond` decides. It returns a piece, a list of pieces, or None for
        # DEFAULT_ANSWER. It runs on the server's thread, so it must not block.
        provider.respond = lambda request: "done" if request.results else Call("clock")

        # Tests that share a provider can queue by what the conversation says instead of by arrival.
        provider.reply("for that session only", when="marker in one of its user messages")

        assert provider.requests[-1].prompt == "What is the weather?"    # see Request
        assert provider.violations == []

Pieces: Text, Reasoning, Call, Bulk, Usage, NoUsage, Finish, HttpError, StreamError, Cut, Raw, Gate and
Pause, each described in `provider_pieces.py`. A reply reports 10 prompt and 5 completion tokens unless
it says otherwise. The same pieces serve `POST /v1/chat/completions`, `/v1/responses` and `/v1/messages`;
a request without `stream` gets the reply's text whole. `GET /v1/models` lists `models`.

It is as strict as a real provider. Unless each tool call has exactly one result right after it and each
result has a call, the answer is 400, no reply is used up, and the reason is added to `violations`. So is
an exception from `respond`. Set `vendor`, as to "mistral", to add its rules from `provider_rules.py`.
"""

import asyncio
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.provider_formats import Anthropic, OpenAI, Responses
from tests.support.provider_pieces import (
    Bulk,
    Call,
    Cut,
    Finish,
    Gate,
    HttpError,
    NoUsage,
    Pause,
    Raw,
    Reasoning,
    StreamError,
    Text,
    Usage,
)
from tests.support.provider_rules import faults as faults_in

__all__ = [
    "DEFAULT_ANSWER", "MODEL", "Bulk", "Call", "Cut", "Finish", "Gate", "HttpError", "NoUsage", "Pause",
    "Provider", "Raw", "Reasoning", "Request", "StreamError", "Text", "Usage", "text_of",
]  # fmt: skip

MODEL = "scripted"
DEFAULT_ANSWER = "Hello from the scripted model."
FORMATS = {"/v1/chat/completions": OpenAI, "/v1/messages": Anthropic, "/v1/responses": Responses}
MAX_BODY_BYTES = 256 * 2**20
BULK_WRITE_BYTES = 32 * 2**10
RAW_WRITE_GAP = 0.01  # seconds; lets the client read each raw write on its own


def text_of(content):
    """The text of a message's content, be it a string, parts or None."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or [] if part["type"].endswith("text"))


@dataclass
class Request:
    """One model request as it arrived. The properties read all APIs alike."""

    path: str
    headers: dict  # names in lower case
    body: dict
    raw: bytes = field(repr=False)
    query: str = ""
    abandoned: bool = False  # the client hung up before the reply's end

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        """On the Responses API, the messages and the tool results among its items."""
        if "input" not in self.body:
            return self.body["messages"]
        roles = {"function_call": "assistant", "function_call_output": "tool"}
        return [
            {"role": roles[item["type"]], "content": item.get("output")} if "call_id" in item else item
            for item in self.body["input"]
            if item.get("type") != "reasoning"
        ]

    def texts(self, role):
        """The text of each message of that role that has any."""
        found = (text_of(message.get("content")) for message in self.messages if message["role"] == role)
        return [text for text in found if text]

    @property
    def system(self):
        return text_of(self.body.get("system") or self.body.get("instructions")) or "\n".join(
            self.texts("system")
        )

    @property
    def prompt(self):
        """The last user text."""
        return (self.texts("user") or [""])[-1]

    @property
    def cut_answer(self):
        """The text that the model is to carry on from, be it prefilled or followed by a note, or None."""
        asked = self.messages[-1]["role"] == "assistant" or "Your answer above was cut off" in self.prompt
        return self.texts("assistant")[-1] if asked else None

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools") or []]

    @property
    def results(self):
        """The text of each tool result since the last assistant message."""
        found = []
        for message in self.messages:
            content = message.get("content")
            if message["role"] == "assistant":
                found = []
            elif message["role"] == "tool":
                found.append(text_of(content))
            elif isinstance(content, list):
                found += [text_of(part.get("content")) for part in content if part["type"] == "tool_result"]
        return found


class Provider:
    """The server. `requests` holds the model requests, refused ones too, and `listings` the headers of
    each `GET /v1/models`. With `record=False` it keeps none, for long runs."""

    def __init__(self, respond=None, *, key=None, models=(MODEL,), record=True):
        self.respond = respond
        self.key = key
        self.vendor = None
        self.pages = {}  # JSON to answer other requests with, by path; a function is called for it
        self.models = list(models)
        self.requests = []
        self.listings = []
        self.violations = []
        self._record = record
        self._queue = []
        self._lock = threading.Lock()
        self._thread = None

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="provider", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reply(self, *pieces, when=None):
        """Queue one reply: for the next request, or the next with `when` in one of its user messages."""
        self._catch_up()
        with self._lock:
            self._queue.append((when, pieces))

    def reset(self):
        """Forget the script and the records, between tests that share the server."""
        self._catch_up()
        with self._lock:
            self._queue.clear()
        self.respond, self.vendor, self.pages = None, None, {}
        self.requests, self.listings, self.violations = [], [], []

    def jan_table(self, api_type="openai"):
        """This server as a `[providers.<name>]` table of Jan's configuration."""
        table = {"api_key": self.key or "unused", "base_url": self.url, "models": self.models}
        return table if api_type == "openai" else {**table, "api_type": api_type}

    def _catch_up(self):
        """Let the server's thread read the requests that have been sent already.

        Otherwise one from a turn that was interrupted could take the reply that is meant for the next.
        """
        if self._thread and self._thread.is_alive() and self._thread is not threading.current_thread():
            asyncio.run_coroutine_threadsafe(_take_what_has_arrived(), self._loop).result()

    async def _listen(self):
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        for path in FORMATS:
            app.router.add_post(path, self._complete)
        app.router.add_post("/openai/{deployment:(deployments/[^/]+/)?}{path:.+}", self._complete)  # Azure's
        app.router.add_get("/v1/models", self._list)
        app.router.add_route("*", "/{page:props|api/ps|api/generate}", self._page)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    def _refuse_key(self, headers, api):
        offered = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.key is None or offered == self.key:
            return None
        return web.json_response(api.error("Incorrect API key provided", "invalid_api_key"), status=401)

    async def _page(self, http):
        if (page := self.pages.get(http.path)) is None:
            raise web.HTTPNotFound
        return web.json_response(page() if callable(page) else page)

    async def _list(self, http):
        if http.path in self.pages:
            return await self._page(http)
        headers = {name.lower(): value for name, value in http.headers.items()}
        if self._record:
            self.listings.append(headers)
        if (refusal := self._refuse_key(headers, OpenAI)) is not None:
            return refusal
        return web.json_response(
            {"object": "list", "data": [{"id": m, "object": "model"} for m in self.models]}
        )

    async def _complete(self, http):
        path = "/v1/" + http.match_info.get("path", http.path).lstrip("/").removeprefix("v1/")
        api, raw = FORMATS[path], await http.read()
        headers = {name.lower(): value for name, value in http.headers.items()}
        try:
            request = Request(http.path, headers, json.loads(raw), raw, http.query_string)
            if self._record:
                self.requests.append(request)
            if (refusal := self._refuse_key(headers, api)) is not None:
                return refusal
            faults = list(faults_in(http.path, request.body, self.vendor))
            pieces = [] if faults else self._choose(request)
        except Exception as error:
            faults = [f"the request is malformed, or the script failed on it: {error!r}"]
        if faults:
            self.violations += faults
            return web.json_response(api.error("; ".join(faults), "invalid_request_error"), status=400)
        try:
            return await _play(http, request, api, pieces)
        except ConnectionError:
            request.abandoned = True
            return web.Response()
        except asyncio.CancelledError:
            request.abandoned = True
            raise

    def _choose(self, request):
        with self._lock:
            for position, (when, pieces) in enumerate(self._queue):
                if when is None or any(when in text for text in request.texts("user")):
                    del self._queue[position]
                    return _listed(pieces)
        answer = self.respond(request) if self.respond else None
        return _listed(DEFAULT_ANSWER if answer is None else answer)


async def _take_what_has_arrived():
    for _ in range(20):  # Accepting it, reading it and choosing its reply take a few passes each.
        await asyncio.sleep(0)


def _listed(reply):
    pieces = reply if isinstance(reply, list | tuple) else [reply]
    return [Text(piece) if isinstance(piece, str) else piece for piece in pieces]


async def _play(http, request, api, pieces):
    usage, reason = Usage(), "tool_calls" if any(isinstance(piece, Call) for piece in pieces) else "stop"
    detail = None
    for piece in pieces:
        if isinstance(piece, Usage | NoUsage):
            usage = piece if isinstance(piece, Usage) else None
        elif isinstance(piece, Finish):
            reason, detail = piece.reason, piece.detail
    pieces = [piece for piece in pieces if not isinstance(piece, Usage | NoUsage | Finish)]
    encoder = api(request.body, usage)

    while pieces and isinstance(pieces[0], Gate | Pause):
        await _wait(pieces.pop(0))
    first = pieces[0] if pieces else None
    if isinstance(first, HttpError):
        body = first.body or api.error(first.message, first.code)
        text = body if isinstance(body, str) else json.dumps(body)
        return web.json_response(text=text, status=first.status, headers=first.headers)
    if not request.body.get("stream"):
        chunks = (chunk for piece in pieces if isinstance(piece, Text | Bulk) for chunk in piece.chunks)
        return web.json_response(encoder.whole("".join(chunks)))

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})
    await response.prepare(http)
    if not isinstance(first, Raw):
        await response.write(encoder.start())
    for piece in pieces:
        if isinstance(piece, Cut):
            if not piece.clean:
                http.transport.close()
            return response
        await _write(response, encoder, piece, request)
        if isinstance(piece, StreamError):
            return response
    if not (pieces and isinstance(pieces[-1], Raw)):
        await response.write(encoder.end(reason, detail))
    return response


async def _wait(piece):
    await (piece.hold() if isinstance(piece, Gate) else asyncio.sleep(piece.seconds))


async def _write(response, encoder, piece, request):
    match piece:
        case Gate() | Pause():
            await _wait(piece)
        case Text() | Reasoning():
            for chunk in piece.chunks:
                await response.write(
                    encoder.text(chunk) if isinstance(piece, Text) else encoder.reasoning(chunk)
                )
        case Bulk():
            batch = bytearray()
            for chunk in piece.chunks:
                batch += encoder.text(chunk)
                if len(batch) >= BULK_WRITE_BYTES:
                    await response.write(bytes(batch))
                    await asyncio.sleep(0)
                    batch.clear()
            await response.write(bytes(batch))
        case Call():
            await response.write(encoder.call(*piece.resolve(request.tools), piece.fragments))
        case StreamError():
            await response.write(encoder.stream_error(piece.message))
        case Raw():
            for write in piece.writes:
                await response.write(write)
                await asyncio.sleep(RAW_WRITE_GAP)
        case _:
            raise TypeError(f"{piece!r} cannot stand at this point of a reply")
