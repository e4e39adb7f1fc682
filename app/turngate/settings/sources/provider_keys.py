"""Providers' keys and addresses from variables. A key is only paired with an address that it was set for."""

import logging
import re
from typing import Any

from turngate.protocol.errors import StartupError
from turngate.protocol.models.routing import OLLAMA
from turngate.settings.known_providers import KNOWN_PROVIDERS, KnownProvider
from turngate.settings.sources.draft import Draft
from turngate.settings.sources.variables import Variables

logger = logging.getLogger(__name__)


def named_key_variables(draft: Draft) -> dict[str, str]:
    """Each provider's `api_key_env`."""
    named = {name: provider.get("api_key_env") for name, provider in draft.tables("providers").items()}
    return {name: value.strip() for name, value in named.items() if isinstance(value, str) and value.strip()}


def fill_providers(draft: Draft, variables: Variables) -> None:
    declared = draft.tables("providers")
    for name, provider in declared.items():
        if not str(provider.get("api_key")).strip():
            raise StartupError(f"providers.{name}.api_key is empty; give it a value, or remove it")
    for name, variable in named_key_variables(draft).items():
        if not declared[name].get("api_key"):
            draft.assign(("providers", name, "api_key"), _named_key(name, variable, variables), variable)
    spellings = {name.lower(): name for name in declared}
    for name, known in KNOWN_PROVIDERS.items():
        name = spellings.get(name, name)
        for key, value, variable in _from_vendor_variables(name, declared.get(name, {}), known, variables):
            draft.assign(("providers", name, key), value, variable)


def _named_key(name: str, variable: str, variables: Variables) -> str:
    setting = f"providers.{name}.api_key_env"
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
        raise StartupError(f"{setting} must be a variable's name; the key itself goes in api_key")
    if (key := variables.read(variable)) is None:
        # Some keys look like names, but never like a name in capitals.
        shown = variable if variable.isupper() else "the variable that it names"
        raise StartupError(f"{setting}: {shown} is not set, or is empty")
    return key


def _from_vendor_variables(
    name: str, declared: dict[str, Any], known: KnownProvider, variables: Variables
) -> list[tuple[str, str, str]]:
    """What the vendor's own variables add to a provider: each setting, its value and its variable.

    `OPENAI_API_KEY` is for the address in `OPENAI_BASE_URL`, and without that for OpenAI's own.
    """
    key_variable, address_variable = known.key_variable or "", known.address_variable or ""
    own_key, own_address = declared.get("api_key"), declared.get("base_url")
    if own_key and own_address:
        return []
    key = variables.read(key_variable) if key_variable else None
    address = variables.read(address_variable) if address_variable else None
    if address and name.lower() == OLLAMA:
        address = _ollama_url(address)
    added = [("base_url", address, address_variable)] if address and not own_address else []

    in_use = _origin(own_address or address or known.base_url)
    if key_variable and address and in_use == _origin(address) != _origin(known.base_url):
        set_apart = variables.is_from_dotenv(key_variable) != variables.is_from_dotenv(address_variable)
        if (own_key and own_key != key) or (key and set_apart):
            raise StartupError(
                f"{address_variable} is set in another place than the key of provider '{name}', which may "
                "not be meant for that address; set both in one place"
            )
    if key and not own_key:
        if in_use == _origin(address or known.base_url):
            added.append(("api_key", key, key_variable))
        else:
            advice = '%s is not sent to providers.%s.base_url; to send it, set api_key_env = "%s"'
            logger.warning(advice, key_variable, name, key_variable)
    return added


def _origin(url: object) -> list[str]:
    return str(url).strip().lower().split("/")[:3]


def _ollama_url(host: str) -> str:
    """`OLLAMA_HOST` is a host with an optional port, or a URL, and has no `/v1`."""
    host = re.sub(r"^(?=:\d+$)", "127.0.0.1", host.rstrip("/").removesuffix("/v1"))
    if "://" in host:
        return f"{host}/v1"
    if host.count(":") > 1 and "[" not in host:
        host = f"[{host}]"
    return f"http://{host}/v1" if re.search(r":\d+$", host) else f"http://{host}:11434/v1"
