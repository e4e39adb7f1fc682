"""Normal forms and rules, which hold for settings built in code as for those from a file."""

import re

import pytest
from pydantic import ValidationError

from turngate.settings import Auth, Catalog, Provider, Settings


@pytest.mark.parametrize(
    "typed", ["http://h:1/v1/", " http://h:1/v1\n", "http://h:1/v1//", "http://h:1/v1/chat/completions"]
)
def test_a_base_url_has_one_form(typed):
    assert Provider(base_url=typed).base_url == "http://h:1/v1"


def test_a_key_loses_its_line_end():
    assert Provider(api_key="key\r\n").api_key.get_secret_value() == "key"


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("HTTPS://App.Example/", "https://app.example"),
        ("https://app.example:443/chat?x=1", "https://app.example"),
        ("http://app.example:443", "http://app.example:443"),
        ("app.example", "https://app.example"),
        ("localhost:5173", "http://localhost:5173"),
        ("http://[::1]:3000", "http://[::1]:3000"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
        ("tauri://localhost", "tauri://localhost"),
    ],
)
def test_an_origin_becomes_what_a_browser_sends(typed, origin):
    assert Auth(allowed_origins=[typed]).allowed_origins == [origin]


def test_hosts_lose_scheme_port_and_case():
    hosts = Auth(allowed_hosts="[::1]:8787, ::1, https://Agents.Example/, agents.example.:443").allowed_hosts
    assert hosts == ["::1", "::1", "agents.example", "agents.example"]
    assert [Settings(host=host).host for host in ("[::]", "::", " 0.0.0.0")] == ["::", "::", "0.0.0.0"]


@pytest.mark.parametrize(("typed", "prefix"), [("agents", "/agents"), ("/a//b/", "/a/b"), ("/", "")])
def test_a_path_prefix_has_one_form(typed, prefix):
    assert Settings(root_path=typed).root_path == prefix


def test_a_database_url_may_be_written_for_another_library():
    settings = Settings(
        database_url="postgresql+asyncpg://u@h/d\n", auth={"api_keys": ["an-operator-key-0123"]}
    )
    assert settings.database_url.get_secret_value() == "postgresql://u@h/d"


def test_choices_take_any_case():
    assert Settings(log_level="INFO", runtimes={"a": {"kind": "Jan"}}).runtimes["a"].kind == "jan"


def test_no_runtimes_means_the_built_in_one():
    assert {name: r.kind for name, r in Settings(runtimes={}).runtimes.items()} == {"default": "builtin"}


def test_well_known_providers_need_no_address_or_api():
    providers = Catalog(Settings(providers={"ollama": {"models": ["m"]}, "anthropic": {}})).providers
    assert providers["ollama"].base_url == "http://127.0.0.1:11434/v1"
    assert providers["anthropic"].base_url == "https://api.anthropic.com/v1"


def test_users_may_pick_declared_default_and_preset_models():
    settings = Settings(
        model="ollama/x",
        providers={"p": {"base_url": "http://h", "models": ["org/m"]}},
        agents={"a": {"model": "p/other"}},
    )
    assert Catalog(settings).listed == ["p/org/m", "ollama/x", "p/other"]
    assert str(Catalog(settings).route("org/m")) == "p/org/m"


@pytest.mark.parametrize(
    "key",
    [
        "${THE_OPERATOR_KEY}",
        "${KEY:-some-fallback}",
        "$THE_OPERATOR_KEY_1",
        "$(cat /run/secrets/key)",
        "%THE_OPERATOR_KEY%",
        "{{ secrets.operator }}",
        "<an-operator-key-here>",
        "os.environ/OPERATOR_KEY",
        "your-api-key-goes-here",
        "CHANGE_ME_IN_PRODUCTION",
        "x" * 32,
    ],
)
def test_a_placeholder_is_no_operator_key(key):
    with pytest.raises(ValidationError, match="placeholder"):
        Auth(api_keys=[key])


def test_a_provider_is_found_in_any_case_but_a_listed_id_comes_first():
    providers = {"Anthropic": {}, "Ollama": {}, "groq": {}, "together": {"models": ["Groq/m"]}}
    catalog = Catalog(Settings(providers=providers))
    routes = [str(catalog.route(model)) for model in ("anthropic/m", "ollama/m", "GROQ/m", "Groq/m")]
    assert routes == ["Anthropic/m", "Ollama/m", "groq/m", "together/Groq/m"]
    assert list(catalog.providers) == list(providers)


def with_parameters(**parameters):
    return {"agents": {"a": {"tools": [{"name": "t", "parameters": parameters}]}}}


@pytest.mark.parametrize("draft", ["http://json-schema.org/draft-07/schema#", "https://schemas.invalid/own"])
def test_parameters_may_name_their_draft(draft):
    assert Settings(**with_parameters(**{"$schema": draft, "type": "object"})).agents["a"].tools


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"auth": {"jwks_url": "https://h/keys", "issuer": "i"}}, "needs issuer and audience"),
        ({"auth": {"api_keys": [""]}}, "one or more"),
        ({"auth": {"api_keys": ["a" + "b" * 14]}}, "at least 16 characters"),
        ({"auth": {"keyless": True, "api_keys": ["an-operator-key-0123"]}}, "keep only one"),
        ({"auth": {"keyless": True}, "host": "0.0.0.0"}, "a loopback host"),
        ({"auth": {"keyless": True}, "database_url": "postgresql://h/d"}, "with SQLite"),
        ({"auth": {"jwks_url": "http://login.example/keys"}}, "must start with https://"),
        ({"auth": {"jwks_url": "HTTP://localhost.example/keys"}}, "must start with https://"),
        ({"providers": {"claude": {"api": "anthropic"}}}, "'claude' needs a base_url"),
        ({"providers": {"groq": {}, "Groq": {}}}, "only in case"),
        ({"providers": {"groq": {"api_key": "${GROQ_API_KEY}"}}}, "placeholder"),
        ({"model": "Groq/m"}, "GROQ_API_KEY is not set"),
        (
            {"model": "deepseek/m", "providers": {"deepseek": {}, "openrouter": {"models": ["deepseek/m"]}}},
            "write 'openrouter/deepseek/m'",
        ),
        ({"runtimes": {"a": {"reasoning_effort": "low"}}}, "only for kind 'oda'"),
        ({"agents": {"Default": {}}}, "write [agents.default]"),
        ({"data_dir": "C:\temp\new"}, "'single quotes'"),
        ({"data_dir": r"C:\temp\new"}, "a Windows path"),
        ({"data_dir": "$HOME/data"}, "placeholder"),
        (with_parameters(type="Object"), 'must be "object", in lower case'),
        (with_parameters(properties={"a": {"type": "str"}}), "parameters.properties.a.type is not valid"),
        (with_parameters(required="a"), "parameters.required is not valid"),
        ({"auth": {"allowed_origins": ["null"]}}, "sandboxed"),
        ({"auth": {"allowed_origins": ["*"]}}, "wildcard only in front of a domain"),
        *(
            ({"auth": {"allowed_hosts": [host]}}, "wildcard only in front of a domain")
            for host in ("*.example", "*app.example", "a.*.example", "*.*.app.example", "*.0.0.1")
        ),
        ({"host": "*.app.example"}, "no wildcard"),
        ({"auth": {"attribute_claims": ["tenant"]}}, "needs jwks_url"),
        ({"agents": {"a": {"prompt_template": "Hi {{name}}"}}}, "unknown placeholder"),
        ({"agents": {"a": {"prompt_template": "Hi", "system_prompt": "Hi"}}}, "keep one"),
        ({"auth": {"allowed_hosts": ["a b"]}}, "a host name"),
        ({"database_url": "postgresql://h/d"}, "needs auth.api_keys or auth.jwks_url"),
        ({"host": "localhost:8080"}, "no port"),
        ({"root_path": "/a/../b"}, "a path such as"),
        ({"root_path": "https://h/agents"}, "a path such as"),
        ({"node_url": "node-a:8787"}, "http://"),
        ({"data_dir": ""}, "a folder"),
        ({"port": True}, "a number"),
        ({"limits": {"lease": float("nan")}}, "finite"),
        ({"limits": {"turn_timeout": "inf"}}, "finite"),
        ({"limits": {"heartbeat": 0}}, "greater than 0"),
        ({"runtimes": {"a": {"min_processes": 5}}}, "min_processes (5) is more than max_processes (4)"),
        ({"runtimes": {"a": {"command": []}}}, "a program"),
        ({"runtimes": {"../a": {}}}, "a name is"),
        ({"runtimes": {"..": {}}}, "a name is"),
        ({"runtimes": {"a": {}, "A": {}}}, "only in case"),
        ({"providers": {"a/b": {}}}, "a name is"),
        ({"providers": {"demo": {}}}, "offline demo"),
        ({"model": "gpt"}, "model: no provider serves model 'gpt'"),
        ({"model": "openai/gpt"}, "OPENAI_API_KEY is not set"),
        ({"agents": {"a": {"model": "nobody/m"}}}, "agents.a.model: no provider"),
        ({"agents": {"a": {"runtime": "b"}}}, "agents.a.runtime: no runtime 'b'"),
        ({"agents": {"a": {"tools": [{"name": "shell"}]}}}, "reserved"),
        ({"agents": {"a": {"tools": [{"name": "t", "parameters": {"maximum": float("inf")}}]}}}, "JSON"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(values, reason):
    with pytest.raises(ValidationError, match=re.escape(reason)):
        Settings(**values)
