"""`turngate doctor`: tries each part that a gateway depends on, and says how to mend what fails."""

import asyncio
import logging
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx
import msgspec

from turngate.access.jwks import JwksError, fetch_keys
from turngate.application import NO_CODE, ApplicationCode
from turngate.drivers.base import Runtime, SessionSpec
from turngate.drivers.factory import make_driver
from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.models.routing import DEMO_MODEL, OLLAMA
from turngate.runtime.providers.base import Endpoint
from turngate.runtime.providers.errors import ProviderError
from turngate.runtime.providers.http import HttpClient
from turngate.sessions.argument_checker import ArgumentChecker
from turngate.sessions.machine.records import CONFIG
from turngate.sessions.presets import missing_presets
from turngate.sessions.stranded import describe_stranded
from turngate.sessions.toolsets import ToolContext
from turngate.settings import Catalog, Provider, RuntimeSettings, Settings, load_settings
from turngate.settings.known_providers import KNOWN_PROVIDERS
from turngate.settings.tracing import tracing_obstacle, wants_text, wants_traces
from turngate.store.factory import inspect_store
from turngate.tools.functions import check_function_names
from turngate.tools.mcp.factory import make_toolset

PROVIDER_TIMEOUT = 15.0

_REFUSED = (401, 403)
_NO_SUCH_ENDPOINT = (404, 405, 501)


@dataclass(frozen=True)
class _Finding:
    verdict: Literal["ok", "note", "FAIL"]
    text: str


class _ListedModel(msgspec.Struct):
    id: str


class _ModelList(msgspec.Struct):
    data: list[_ListedModel] | None


def run_doctor(config: Path | None, *, app: str | None = None, **flags: object) -> int:
    """Print a line for each check. Returns the exit code: 1 if any failed."""
    try:
        if app:
            from turngate.server.import_app import import_app  # FastAPI is slow to import.

            state = import_app(app, config, **flags).state
            settings, code = state.settings, state.code
        else:
            settings, code = load_settings(config, **flags), NO_CODE
    except StartupError as error:
        _show("configuration", _Finding("FAIL", str(error)))
        return 1
    # What a Python agent prints or raises as it loads is shown above its runtime's line.
    logging.getLogger("turngate.drivers.python").addHandler(logging.StreamHandler(sys.stdout))
    return asyncio.run(_examine(settings, code))


async def _examine(settings: Settings, code: ApplicationCode) -> int:
    catalog = Catalog(settings)
    _show("configuration", _describe(catalog))
    routes = [catalog.route(model) for model in catalog.listed]
    checks = {"store": _check_store(settings)}
    if code is not NO_CODE or any(agent.server_tools for agent in settings.agents.values()):
        checks["application"] = _check_code(settings, code)
    checks |= {f"runtime {name}": _check_runtime(name, settings) for name in settings.runtimes}
    for name, provider in catalog.providers.items():
        models = [route.model for route in routes if route.provider == name]
        if models or name != OLLAMA:
            checks[f"provider {name}"] = _check_provider(name, provider, models)
    checks |= {f"mcp {name}": _check_mcp(name, settings) for name in settings.mcp}
    if settings.auth.jwks_url:
        checks["auth.jwks_url"] = _check_jwks(settings.auth.jwks_url)
    if wants_traces():
        checks["traces"] = _check_traces()
    failures = 0
    for subject, check in checks.items():
        try:
            finding = await check
        except (StartupError, TurngateError, JwksError) as error:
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
    url = settings.database_url_value()
    folder = settings.data_dir.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return _Finding("FAIL", f"cannot use the data folder {folder}: {nearest} is not a writable folder")
    where = "PostgreSQL" if url else f"SQLite in {settings.data_dir}"
    async with inspect_store(settings.data_dir, url) as store:
        state = f"{where}: {store.describe()}"
        warning = missing_presets(settings, await store.agents())
        stranded = await describe_stranded(settings, store.every_record(CONFIG))
    if stranded:
        return _Finding("FAIL", "; ".join(filter(None, (state, stranded, warning))))
    return _Finding("note", f"{state}; {warning}") if warning else _Finding("ok", state)


async def _check_code(settings: Settings, code: ApplicationCode) -> _Finding:
    check_function_names(settings, code.tools)
    tools = ", ".join(code.tools.handlers) if code.tools else ""
    hooks = ", ".join(name for name in ("before_turn", "before_tool") if getattr(code, name))
    return _Finding("ok", f"tools: {tools or 'none'}; hooks: {hooks or 'none'}")


async def _check_jwks(url: str) -> _Finding:
    keys = await fetch_keys(url, httpx.create_ssl_context())
    if not keys:
        return _Finding("FAIL", "it lists no public signing key, so no JWT would be accepted")
    return _Finding("ok", f"it lists {len(keys)} public signing key{'s' * (len(keys) > 1)}")


async def _check_traces() -> _Finding:
    if obstacle := tracing_obstacle():
        return _Finding("FAIL", obstacle)
    return _Finding("ok", f"on, {'with' if wants_text() else 'without'} the text of conversations")


async def _check_mcp(name: str, settings: Settings) -> _Finding:
    """Lists the server's tools, and calls none. Each placeholder in its headers is filled with `doctor`."""
    server, checker = settings.mcp[name], ArgumentChecker()
    toolset = make_toolset(name, settings, checker)
    attributes = {placeholder.removeprefix("attributes."): "doctor" for placeholder in server.placeholders}
    try:
        connection = await toolset.connect(ToolContext("doctor", attributes))
        count, notes = len(connection.tools), [*map(connection.without_secrets, connection.lister.notes)]
    finally:
        await toolset.close()
        await checker.close()
    if connection.failure:
        as_whom = "; its headers' placeholders were filled with 'doctor'" if attributes else ""
        return _Finding("FAIL", f"{connection.failure}{as_whom}")
    if not any(name in agent.mcp for agent in settings.agents.values()):
        notes.append(f'no preset names it; add mcp = ["{name}"] to one')
    offers = f"it offers {count} tool{'s' * (count != 1)}"
    return _Finding("note" if notes or not count else "ok", "; ".join([offers, *notes]))


async def _check_runtime(name: str, settings: Settings) -> _Finding:
    # In a folder of its own, since a running gateway's processes read the files in theirs.
    with tempfile.TemporaryDirectory(prefix="turngate-doctor-") as folder:
        driver = make_driver(name, settings.model_copy(update={"data_dir": Path(folder)}))
        driver.check()
        runtime = driver.runtime(None)
        await runtime.start(lambda reason: None)
        try:
            return await _try_session(runtime, settings.runtimes[name], Catalog(settings))
        finally:
            await runtime.stop()


async def _try_session(runtime: Runtime, config: RuntimeSettings, catalog: Catalog) -> _Finding:
    turns = "many turns" if runtime.capabilities.concurrent_turns else "one turn"
    where = " in its sandbox" if config.sandboxed else ""
    started = f"{config.kind} shook hands{where}, and runs {turns} at a time in each process"
    model = str(catalog.route(catalog.default_model))
    if model == DEMO_MODEL and not config.traits.demo_model:
        return _Finding("note", f"{started}; {DEMO_MODEL} belongs to the built-in runtime, so choose a model")
    await (await runtime.open(SessionSpec(model))).close()
    return _Finding("ok", started)


async def _check_provider(name: str, provider: Provider, models: list[str]) -> _Finding:
    """Spends no tokens. Some servers list models to anyone, so the key is tried on an empty request too."""
    key = provider.key_value()
    endpoint = Endpoint(name, "", provider.api, provider.base_url, key, provider.header_values())
    address = str(httpx.URL(endpoint.url("")).copy_with(userinfo=b""))
    advice = f"check providers.{name}.base_url, which usually ends in /v1"
    client, headers = HttpClient(), endpoint.request_headers()
    try:
        async with asyncio.timeout(PROVIDER_TIMEOUT):
            listing_status, listing = await client.fetch(endpoint.url("/models"), headers, PROVIDER_TIMEOUT)
            status, _ = await client.fetch(endpoint.url(), headers, PROVIDER_TIMEOUT, b"{}")
    except (ProviderError, TimeoutError) as error:
        cause = str(error) or f"no answer in {PROVIDER_TIMEOUT:g} s"
        return _Finding("FAIL", f"cannot reach {address} ({cause}); start the server, or {advice}")
    finally:
        await client.close()
    served = _listed_models(listing) if listing_status == 200 else None
    # A key may be allowed to chat but not to list.
    if status in _REFUSED or (listing_status == 401 and status in _NO_SUCH_ENDPOINT):
        fault = "refused the key" if key else "wants a key"
        return _Finding("FAIL", f"{address} {fault}; put a valid one in {_key_source(name, provider)}")
    if served is None and (status in _NO_SUCH_ENDPOINT or not 400 <= status < 500):
        return _Finding("FAIL", f"{address} answered HTTP {status}, and not as a model server; {advice}")
    if missing := [model for model in models if served and not {model, f"{model}:latest"} & served]:
        return _Finding("note", f"{address} answers, but does not list {', '.join(missing)}; check the name")
    return _Finding("ok", f"{address} answers" + (" and did not refuse the key" if key else ""))


def _key_source(name: str, provider: Provider) -> str:
    # People paste keys into `api_key_env`, so it is printed only if it looks like a variable's name.
    if provider.api_key_env and provider.api_key_env.isidentifier() and provider.api_key_env.isupper():
        return f"the variable {provider.api_key_env}"
    setting, known = f"providers.{name}.api_key", KNOWN_PROVIDERS.get(name.lower())
    return f"{known.key_variable} or {setting}" if known and known.key_variable else setting


def _listed_models(body: bytes) -> set[str] | None:
    """Together answers with a bare list, and Gemini starts each id with `models/`."""
    try:
        listing = msgspec.json.decode(body, type=_ModelList | list[_ListedModel])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    ids = {model.id for model in (listing if isinstance(listing, list) else listing.data or ())}
    return ids | {model_id.removeprefix("models/") for model_id in ids}
