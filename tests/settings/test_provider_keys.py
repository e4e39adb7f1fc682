"""Which address each provider's key is sent to."""

from pathlib import Path

import pytest

from turngate.protocol.errors import TurngateError
from turngate.settings import Catalog
from turngate.settings.known_providers import KNOWN_PROVIDERS

OPENAI, OTHER = "https://api.openai.com/v1", "https://other.example/v1"
KEY = {"OPENAI_API_KEY": "k"}
ADDRESS = {"OPENAI_BASE_URL": OTHER}


def pairs(settings):
    """Each provider's address and key."""
    return [(p.base_url, p.api_key and p.api_key.get_secret_value()) for p in settings.providers.values()]


@pytest.mark.parametrize("name", [name for name, known in KNOWN_PROVIDERS.items() if known.key_variable])
def test_a_known_provider_needs_only_its_key_in_any_letter_case(load, name):
    known = KNOWN_PROVIDERS[name]
    for toml in ("", f"[providers.{name.title()}]"):
        settings = load(toml, {f"{name.upper()}_API_KEY": "k"}, model=f"{name}/m")
        assert pairs(settings) == [(known.base_url, "k")]
        assert [provider.api for provider in settings.providers.values()] == [known.api]


@pytest.mark.parametrize(
    ("table", "env", "address", "key"),
    [
        ('api = "anthropic"', KEY, OPENAI, "k"),
        ("", KEY | ADDRESS, OTHER, "k"),
        ('api_key_env = "OPENAI_API_KEY"', KEY | ADDRESS, OTHER, "k"),
        ('api_key = "own"', {"OPENAI_BASE_URL": OPENAI}, OPENAI, "own"),
        (f'base_url = "{OPENAI}/"', KEY, OPENAI, "k"),
        (f'base_url = "{OPENAI}"', KEY | ADDRESS, OPENAI, None),
        (f'base_url = "{OTHER}"', KEY, OTHER, None),
        (f'base_url = "{OTHER}"', KEY | ADDRESS, OTHER, "k"),
        (f'base_url = "{OTHER}"\napi_key_env = "OPENAI_API_KEY"', KEY, OTHER, "k"),
        ('base_url = "http://api.openai.com/v1"', KEY, "http://api.openai.com/v1", None),
        ("", KEY | {"TURNGATE_PROVIDERS__OPENAI__BASE_URL": OTHER}, OTHER, None),
    ],
)
def test_a_vendors_key_goes_only_where_it_was_set_to_go(load, caplog, table, env, address, key):
    assert pairs(load(f"[providers.openai]\n{table}", env)) == [(address, key)]
    assert ("OPENAI_API_KEY is not sent" in caplog.text) == (key is None)


@pytest.mark.parametrize(
    ("toml", "dotenv", "env"),
    [
        ('providers.openai.api_key = "own"', "", ADDRESS),
        ('providers.openai.api_key = "own"', "", KEY | ADDRESS),
        ("", f"OPENAI_BASE_URL={OTHER}\nOPENAI_API_KEY=for-the-other", KEY),
        ("", "OPENAI_API_KEY=k", ADDRESS),
        (f'providers.openai.base_url = "{OTHER}"', f"OPENAI_BASE_URL={OTHER}", KEY),
    ],
)
def test_a_key_and_an_address_from_different_places_are_refused(refusal, toml, dotenv, env):
    Path(".env").write_text(dotenv)
    assert "OPENAI_BASE_URL is set in another place" in refusal(toml, env)


def test_a_key_and_an_address_from_one_dotenv_file_go_together(load):
    Path(".env").write_text(f"OPENAI_BASE_URL={OTHER}\nOPENAI_API_KEY=k")
    assert pairs(load()) == [(OTHER, "k")]


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434/v1"),
        ("box:1/", "http://box:1/v1"),
        (":1", "http://127.0.0.1:1/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("https://box/v1", "https://box/v1"),
    ],
)
def test_ollama_host_is_taken_in_the_forms_that_ollama_takes(load, host, url):
    assert Catalog(load(env={"OLLAMA_HOST": host})).providers["ollama"].base_url == url
    assert pairs(load(f'providers.ollama.base_url = "{OTHER}"', {"OLLAMA_HOST": host})) == [(OTHER, None)]


def test_a_vendors_key_variable_does_not_draw_away_a_model_that_another_provider_lists(load):
    toml = '[providers.openrouter]\napi_key = "k"\nmodels = ["deepseek/m"]'
    assert Catalog(load(toml)).route("deepseek/m").provider == "openrouter"
    catalog = Catalog(load(toml, {"DEEPSEEK_API_KEY": "for-another-program"}))
    assert catalog.route("openrouter/deepseek/m").provider == "openrouter"
    with pytest.raises(TurngateError, match="write 'openrouter/deepseek/m'"):
        catalog.route("deepseek/m")
