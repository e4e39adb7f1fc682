"""A provider's API, headers and extra body, and what other runtimes make of them."""

import tomllib

import pytest

from turngate.drivers.jan.home import config_text
from turngate.drivers.oda.routes import Routes
from turngate.protocol.errors import TurngateError
from turngate.settings import Catalog

MAIN = '[providers.main]\nbase_url = "http://127.0.0.1:1/v1"\n'
KEY = {"OPENAI_API_KEY": "sk-key"}


@pytest.mark.parametrize(
    ("toml", "env", "api"),
    [
        ("", {}, "responses"),
        ("", {"OPENAI_BASE_URL": "https://api.openai.com/v1/"}, "responses"),
        ("", {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}, "openai"),
        ('[providers.openai]\napi = "openai"', {}, "openai"),
        ('[providers.openai]\nbase_url = "http://127.0.0.1:1/v1/responses"', {}, "responses"),
    ],
)
def test_openai_uses_responses_at_its_own_address(load, toml, env, api):
    provider = load(toml, KEY | env).providers["openai"]
    assert (provider.api, provider.base_url[-3:]) == (api, "/v1")


def test_headers_are_secret_and_may_come_from_a_variable(load):
    settings = load(MAIN, {"TURNGATE_PROVIDERS__MAIN__HEADERS": '{"X-Auth": " Bearer hunter2 "}'})
    assert "hunter2" not in repr(settings) + settings.model_dump_json()
    assert settings.providers["main"].secrets() == ["Bearer hunter2", "hunter2"]
    assert Catalog(settings).export().providers["main"].headers == {"X-Auth": "Bearer hunter2"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('headers = { "X-Auth:" = "hunter2" }', "no colon"),
        ('headers = { "X-Auth" = "hunter2\\nHost: b" }', "on one line"),
        ('headers = { "X-Auth" = "${hunter2}" }', "placeholder"),
        ('headers = "X-Auth: hunter2"', "must be a table"),
        ('headers = { Host = "hunter2" }', "cannot set Host"),
        ("extra_body = { stream = false }", "cannot set stream"),
        ("extra_body = { since = 2020-01-01 }", "quote it"),
    ],
)
def test_a_bad_value_is_refused_without_being_quoted(refusal, line, words):
    said = refusal(MAIN + line)
    assert words in said
    assert "hunter2" not in said


def test_jan_gets_headers_and_only_an_api_that_was_chosen(load):
    settings = load(MAIN + 'api = "responses"\nheaders = { A = "b" }', KEY)
    text = config_text(catalog := Catalog(settings), catalog.export())
    providers = tomllib.loads(text)["providers"]
    assert (providers["main"]["api_type"], providers["main"]["headers"]) == ("openai-responses", {"A": "b"})
    assert "api_type" not in providers["openai"]


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        (MAIN + 'headers = { A = "hunter2" }', "providers.main.headers"),
        (MAIN + "extra_body = { a = 1 }", "providers.main.extra_body"),
        (MAIN.replace("/v1", "/openai?api-version=1"), "/openai/v1"),
    ],
)
def test_oda_refuses_by_name_what_it_cannot_apply(load, toml, named):
    routes = Routes(Catalog(load(toml)), None, True)
    with pytest.raises(TurngateError, match=named):
        routes.route("main/m")
    assert "hunter2" not in str(routes.patch())
