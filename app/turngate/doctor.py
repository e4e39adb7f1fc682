"""`turngate doctor`: tries each part that a gateway depends on, and says how to mend what fails."""

import asyncio
import contextlib
import os
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx
import msgspec

from turngate.drivers.base import Runtime, SessionSpec
from turngate.drivers.factory import make_driver
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.provider_apis import PROVIDER_APIS
from turngate.runtime.providers.base import Endpoint, ProviderError
from turngate.runtime.providers.client import api_module
from turngate.runtime.providers.proxy import proxy_for
from turngate.settings import DEMO_MODEL, Catalog, Provider, Settings, load_settings
from turngate.store.base import FolderInUseError
from turngate.store.factory import make_store

PROVIDER_TIMEOUT = 15.0
MAX_LISTING_BYTES = 8 * 1024 * 1024

_REFUSED = (401, 403)
_NO_SUCH_ENDPOINT = (404, 405, 501)


@dataclass(frozen=True)
class _Finding:
    verdict: Literal["ok", "note", "FAIL"]
    text: str


class _Model(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_Model] | None


def run_doctor(config: Path | None, **flags: object) -> int:
    """Print a line for each check. Returns the exit code: 1 if any failed."""
    try:
        settings = load_settings(config, **flags)
    except StartupError as error:
        _show("configuration", _Finding("FAIL", str(error)))
        return 1
    return asyncio.run(_examine(settings))


async def _examine(settings: Settings) -> int:
    catalog = Catalog(settings)
    _show("configuration", _describe(catalog))
    routes = [catalog.route(model) for model in catalog.listed]
    checks = {"store": _check_store(settings)}
    checks |= {f"runtime {name}": _check_runtime(name, settings) for name in settings.runtimes}
    for name, provider in catalog.providers.items():
        models = [route.model for route in routes if route.provider == name]
        if models or name in settings.providers:
            checks[f"provider {name}"] = _check_provider(name, provider, models)
    failures = 0
    for subject, check in checks.items():
        try:
            finding = await check
        except (StartupError, TurngateError, ProviderError) as error:
            finding = _Finding("FAIL", str(error))
        failures += finding.verdict == "FAIL"
        _show(subject, finding)
    print(f"\n{failures} of {len(checks) + 1} checks failed." if failures else "\nNo problems found.")
    return 1 if failures else 0


def _show(subject: str, finding: _Finding) -> None:
    text = "".join(character if character.isprintable() else " " for character in finding.text)
    print(f"{finding.verdict:<5} {subject}: {text}", flush=True)


def _describe(catalog: Catalog) -> _Finding:
    if catalog.default_model == DEMO_MODEL:
        advice = 'set model = "provider/model" to use one'
        return _Finding("note", f"valid, but {DEMO_MODEL} is a script and not a language model; {advice}")
    return _Finding("ok", f"valid; the default model is {catalog.default_model}")


async def _check_store(settings: Settings) -> _Finding:
    url = settings.database_url.get_secret_value() if settings.database_url else None
    where = "PostgreSQL" if url else f"SQLite in {settings.data_dir}"
    # With no `node_url`, no running node can take this for itself, restarted.
    store = make_store(settings.data_dir, url, node_url=None, lease=settings.limits.lease, synchronous=False)
    try:
        await store.open()
    except FolderInUseError:
        return _Finding("ok", f"{where} is in use by a running gateway, and was left alone")
    try:
        await store.ping()
    finally:
        await store.close()
    return _Finding("ok", f"{where} answers")


async def _check_runtime(name: str, settings: Settings) -> _Finding:
    # In a folder of its own, since a running gateway's processes read the files in theirs.
    with tempfile.TemporaryDirectory(prefix="turngate-doctor-") as folder:
        driver = make_driver(name, settings.model_copy(update={"data_dir": Path(folder)}))
        driver.check()
        runtime = driver.runtime(None)
        await runtime.start(lambda reason: None)
        try:
            return await _try_session(runtime, settings.runtimes[name].kind, Catalog(settings))
        finally:
            await runtime.stop()


async def _try_session(runtime: Runtime, kind: str, catalog: Catalog) -> _Finding:
    capabilities = runtime.capabilities
    turns = "many turns" if capabilities.concurrent_turns else "one turn"
    shook = f"{kind} shook hands, and runs {turns} at a time in each process"
    model = str(catalog.route(catalog.default_model))
    if model == DEMO_MODEL and kind != "builtin":
        return _Finding("note", f"{shook}; {DEMO_MODEL} belongs to the built-in runtime, so choose a model")
    await (await runtime.open(SessionSpec(model))).close()
    return _Finding("ok", shook)


async def _check_provider(name: str, provider: Provider, models: list[str]) -> _Finding:
    """Spends no tokens. Some servers list models to anyone, so the key is tried on an empty request too."""
    base = httpx.URL(PROVIDER_APIS[provider.api].versioned_url(provider.base_url) + "/")
    address = str(base.copy_with(userinfo=b"", query=None)).rstrip("/")
    mend_address = f"check providers.{name}.base_url, which usually ends in /v1"
    key = provider.api_key.get_secret_value() if provider.api_key else None
    api, endpoint = api_module(provider.api), Endpoint(name, "", provider.api, provider.base_url, key)
    proxy = proxy_for(provider.base_url)
    try:
        async with asyncio.timeout(PROVIDER_TIMEOUT), _client(base, api.headers(endpoint), proxy) as client:
            listing_status, served = await _list_models(client)
            async with client.stream("POST", api.url(endpoint), json={}) as response:
                status = response.status_code
    except (httpx.HTTPError, OSError) as error:
        cause = _cause(error) + (", through the proxy" if proxy else "")
        return _Finding("FAIL", f"cannot reach {address} ({cause}); start the server, or {mend_address}")
    # A key may be allowed to chat but not to list.
    if status in _REFUSED or (listing_status == 401 and status in _NO_SUCH_ENDPOINT):
        fault = "refused the key" if provider.api_key else "wants a key"
        return _Finding("FAIL", f"{address} {fault}; put a valid one in {_key_source(name, provider)}")
    if served is None and (status in _NO_SUCH_ENDPOINT or not 400 <= status < 500):
        return _Finding(
            "FAIL", f"{address} answered HTTP {status}, and not as a model server; {mend_address}"
        )
    if missing := [model for model in models if served and not {model, f"{model}:latest"} & served]:
        return _Finding("note", f"{address} answers, but does not list {', '.join(missing)}; check the name")
    return _Finding("ok", f"{address} answers" + (" and did not refuse the key" if provider.api_key else ""))


def _key_source(name: str, provider: Provider) -> str:
    # `api_key_env` is printed only if it names a variable: people paste keys there.
    if provider.api_key_env is not None and provider.api_key_env in os.environ:
        return f"the variable {provider.api_key_env}"
    setting = f"providers.{name}.api_key"
    return f"{name.upper()}_API_KEY or {setting}" if name in ("openai", "anthropic") else setting


def _client(base: httpx.URL, headers: dict[str, str], proxy: str | None) -> httpx.AsyncClient:
    """It trusts the system's authorities, as the built-in runtime does."""
    trust = ssl.create_default_context()
    return httpx.AsyncClient(
        base_url=base, headers=headers, timeout=None, verify=trust, proxy=proxy, trust_env=False
    )


async def _list_models(client: httpx.AsyncClient) -> tuple[int, set[str] | None]:
    body = bytearray()
    async with client.stream("GET", "models") as response:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_LISTING_BYTES:
                break
    if response.is_success:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            listing = msgspec.json.decode(body, type=_Listing)
            return response.status_code, {model.id for model in listing.data or ()}
    return response.status_code, None


def _cause(error: BaseException) -> str:
    """Only the system's own words: a library's may quote a header."""
    if isinstance(error, TimeoutError):
        return f"no answer in {PROVIDER_TIMEOUT:g} s"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'verify_message', None) or error.reason}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else "its host name was not found"
    inner = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return _cause(inner) if inner else type(error).__name__
