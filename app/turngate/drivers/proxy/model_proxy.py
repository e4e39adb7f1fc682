"""Passes a runtime's model requests to the provider: it adds the real key, counts tokens and sees failures.

The process has a key of its own, which works only here, only for the allowed models, and only during a turn.
"""

import secrets
from typing import Protocol

import msgspec
from aiohttp import web

from turngate.drivers.proxy import gemini_api
from turngate.drivers.proxy.local_server import has_key, refusal
from turngate.drivers.proxy.proxied_call import ProxiedCall
from turngate.protocol.jsonio import encode
from turngate.protocol.models.provider_apis import PROVIDER_APIS
from turngate.protocol.utils.redact import hide_keys, secrets_of
from turngate.runtime.providers.base import Endpoint, api_module
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.http import HttpClient, read_refusal
from turngate.runtime.providers.response_body import next_chunk

PREFIX = "model"
MAX_REQUESTS = 16
"""How many model requests one process may have open at once."""

_PASSED_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
_REFUSED_FIELDS = {"background": b"false", "models": b"false", "n": b"1"}
"""Each with its one harmless value. `models` lets a router pick another; the rest hide tokens."""
_Body = dict[str, msgspec.Raw]


class ModelUser(Protocol):
    """The turn that pays for the requests."""

    def endpoint_for(self, provider: str, model: str) -> Endpoint | None:
        """Where a request for that model goes, or None to refuse it."""

    def on_model_request(self, call: ProxiedCall) -> None: ...

    def on_model_answer(self, call: ProxiedCall) -> None:
        """Called once for each request, however it ended."""


class ModelProxy:
    def __init__(self) -> None:
        self.key = secrets.token_hex(24)
        self._user: ModelUser | None = None
        self._calls: list[ProxiedCall] = []
        self._client: HttpClient | None = None

    def attach(self, user: ModelUser) -> None:
        self._user = user

    def detach(self) -> None:
        """Account for the open requests, cut them off, and refuse any more."""
        for call in list(self._calls):
            self._settle(call)
            if call.task:
                call.task.cancel()
        self._user = None

    async def close(self) -> None:
        self.detach()
        if self._client:
            await self._client.close()

    async def handle(self, request: web.BaseRequest, data: bytes) -> web.StreamResponse:
        """Serves `/model/<provider>/…`. Clients differ on who adds `/v1`, so only the path's end counts."""
        if not has_key(request, self.key):
            return refusal(401, "this is not the key that the gateway gave as {{model_key}}")
        api = next((name for name, it in PROVIDER_APIS.items() if request.path.endswith(it.path)), "")
        gemini = gemini_api.PATH.search(request.path)
        if not (api or gemini) or request.method != "POST":
            paths = ", ".join(it.path for it in PROVIDER_APIS.values())
            return refusal(404, f"the gateway passes on only a POST to {paths} or Gemini's generateContent")
        try:
            body = msgspec.json.decode(data, type=_Body)
            model = gemini["model"] if gemini else msgspec.json.decode(body.get("model", b'""'), type=str)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return refusal(400, "the body must be a JSON object that names a model")
        if (user := self._user) is None:
            return refusal(403, "the model can be used only during a turn")
        if (endpoint := user.endpoint_for(request.path.split("/")[2], model)) is None:
            return refusal(400, "this session may not use that model")
        for field, harmless in _REFUSED_FIELDS.items():
            if bytes(body.get(field, b"null")) not in (harmless, b"null"):
                return refusal(400, f"the gateway does not pass on a request with '{field}'")
        if len(self._calls) >= MAX_REQUESTS:
            return refusal(429, f"more than {MAX_REQUESTS} model requests are open")
        if gemini:
            url, headers = gemini_api.url(endpoint, gemini["method"]), gemini_api.headers(endpoint)
            sent = encode({name: value for name, value in body.items() if name != "model"})
        else:
            passed = {name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers}
            url, headers = endpoint.url(PROVIDER_APIS[api].path), passed | endpoint.request_headers()
            sent = encode({**body, **endpoint.extra_body, "model": endpoint.model})
        reader = gemini_api.Reader if gemini else api_module(api).Reader
        call = ProxiedCall(endpoint, reader, sent, _is_step(body, sent))
        self._calls.append(call)
        try:
            user.on_model_request(call)
            return await self._forward(request, call, url, headers, sent)
        finally:
            self._settle(call)

    async def _forward(
        self, request: web.BaseRequest, call: ProxiedCall, url: str, headers: dict[str, str], body: bytes
    ) -> web.StreamResponse:
        endpoint = call.endpoint
        self._client = self._client or HttpClient()
        try:
            upstream = await self._client.send(url, headers, [body], endpoint.stream_timeout)
        except ProviderError as error:
            call.failure = error
            return refusal(502 if error.retryable else 400, error.message)
        async with upstream:
            if upstream.status != 200:
                call.failure, said = await read_refusal(upstream)
                return _passed_on(endpoint, upstream.status, said, call.failure.retry_after)
            response = web.StreamResponse(headers={"Content-Type": upstream.content_type})
            await response.prepare(request)
            try:
                while chunk := await next_chunk(upstream.content):
                    call.feed(chunk)
                    await response.write(chunk)
                call.finish()
            except TimeoutError:
                silence = f"timed out: the stream was silent for {endpoint.stream_timeout:g} s"
                call.failure = ProviderError(silence, "transient")
            except ProviderError as error:
                call.failure = error
            return response

    def _settle(self, call: ProxiedCall) -> None:
        if call in self._calls and self._user:
            self._calls.remove(call)
            self._user.on_model_answer(call)


def _is_step(body: _Body, sent: bytes) -> bool:
    """It offers tools, which the Responses API also takes as an item, and asks for no fixed format."""
    has_tools = len(body.get("tools", b"")) > len(b"null") or b'"additional_tools"' in sent
    return has_tools and b'"json_schema"' not in bytes(body.get("text", b""))


def _passed_on(endpoint: Endpoint, status: int, body: str, retry_after: float | None) -> web.Response:
    """A provider may quote the key, or a part of it when it refuses the key."""
    if status == 401:
        return refusal(status, "the provider refused the gateway's key")
    headers = {} if retry_after is None else {"Retry-After": f"{retry_after:.0f}"}
    text = hide_keys(body, secrets_of(endpoint.api_key, endpoint.headers.values()))
    return web.json_response(text=text, status=max(status, 400), headers=headers)
