"""Where settings come from, and what start-up says when they are wrong."""

import os
from pathlib import Path

import pytest

from turngate.settings import Catalog, Settings

ONE, TWO = "operator-key-number-one", "operator-key-number-two"
FILE = '''\
model = "main/small"

[providers.main]
base_url = "http://127.0.0.1:8080/v1"
api_key = "secret"
models = ["small", "large"]

[agents.support]
system_prompt = """Soyez aimable à l'égard de tous.
Be brief."""
'''


def key_of(settings, provider):
    return settings.providers[provider].api_key.get_secret_value()


def test_nothing_set_gives_the_defaults(load):
    assert load() == Settings()


def test_flags_beat_variables_which_beat_the_file(load):
    toml = 'host = "a"\nport = 1\ndata_dir = "file"\n[limits]\nlease = 3\nheartbeat = 4'
    env = {"TURNGATE_PORT": "2", "TURNGATE_DATA_DIR": "variable", "TURNGATE_LIMITS__LEASE": "5"}
    settings = load(toml, env, host=None, port=None, data_dir=Path("flag"))
    assert (settings.host, settings.port, settings.data_dir) == ("a", 2, Path("flag"))
    assert (settings.limits.lease, settings.limits.heartbeat) == (5, 4)
    assert load(toml, env, port=0).port == 0


def test_the_config_flag_beats_the_variable_which_beats_the_usual_file(load):
    Path("flag.toml").write_text("port = 1")
    Path("variable.toml").write_text("port = 2")
    env = {"TURNGATE_CONFIG": "variable.toml"}
    assert load("port = 3", env, config=Path("flag.toml")).port == 1
    assert load("port = 3", env).port == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_means_the_same_however_it_was_saved(load, encoding, line_end):
    settings = load(FILE.replace("\n", line_end).encode(encoding))
    assert settings == load(FILE)
    assert settings.agents["support"].system_prompt == "Soyez aimable à l'égard de tous.\nBe brief."


def test_a_file_that_cannot_be_read_is_named(refusal):
    assert "missing.toml: No such file" in refusal(config=Path("missing.toml"))
    assert "Is a directory" in refusal(config=Path("."))
    assert "save the file as UTF-8" in refusal(FILE.encode("cp1252"))
    assert "save the file as UTF-8" in refusal(b"port = 1\r\n" + "host = '::1'".encode("utf-16-le"))
    assert "'single quotes'" in refusal(r'data_dir = "C:\Users\ann"')
    assert "line 2" in refusal("port = 1\nmodel = main/small")
    assert "line 2" in refusal('port = 1\nmodel = """open\n')


@pytest.mark.parametrize(
    ("toml", "unknown", "nearest"),
    [
        ("prot = 1", "prot", "port"),
        ("tool_timeout = 1", "tool_timeout", "limits.tool_timeout"),
        ("[limits]\ntoolTimeout = 1", "limits.toolTimeout", "limits.tool_timeout"),
        ('[providers.main]\nbaseurl = "x"', "providers.main.baseurl", "providers.main.base_url"),
        ('[provider.main]\napi = "openai"', "provider", "providers"),
    ],
)
def test_an_unknown_key_is_named_with_the_nearest(refusal, toml, unknown, nearest):
    assert refusal(toml) == f"turngate.toml: unknown key '{unknown}'; the nearest known one is '{nearest}'"


def test_a_bad_value_of_a_key_with_several_forms_is_named_by_that_key(refusal):
    said = refusal('[agents.a.model_settings]\ntool_choice = "any"')
    assert "agents.a.model_settings.tool_choice: should be 'auto'" in said


def test_a_top_level_key_written_below_a_table_is_told_where_it_goes(refusal):
    assert refusal('[auth]\nlog_level = "info"') == (
        "turngate.toml: unknown key 'auth.log_level'; the nearest known one is 'log_level'. "
        "The top-level 'log_level' goes above the first [table]"
    )


@pytest.mark.parametrize(
    ("unknown", "nearest"),
    [
        ("TURNGATE_AUTH_API_KEYS", "TURNGATE_AUTH__API_KEYS"),
        ("TURNGATE_API_KEYS", "TURNGATE_AUTH__API_KEYS"),
        ("TURNGATE_LIMITS__LEESE", "TURNGATE_LIMITS__LEASE"),
        ("TURNGATE_DATABSE_URL_FILE", "TURNGATE_DATABASE_URL"),
        ("TURNGATE_CONFIG_FILE", "TURNGATE_CONFIG"),
        ("TURNGATE_RUNTIMES__A__MAX_PROCESS", "TURNGATE_RUNTIMES__A__MAX_PROCESSES"),
    ],
)
def test_an_unknown_variable_is_named_with_the_nearest(refusal, unknown, nearest):
    assert refusal(env={unknown: "1"}) == f"unknown variable {unknown}; the nearest known one is {nearest}"


def test_variables_of_tests_and_of_kubernetes_are_left_alone(load):
    env = {
        "TURNGATE_TEST_NO_SKIPS": "1",
        "TURNGATE_CONFORMANCE_COMMAND": "jan",
        "TURNGATE_PORT": "tcp://127.0.0.9:80",
        "TURNGATE_PORT_80_TCP": "tcp://127.0.0.9:80",
        "TURNGATE_PORT_80_TCP_ADDR": "127.0.0.9",
        "TURNGATE_SERVICE_HOST": "127.0.0.9",
        "TURNGATE_SERVICE_PORT_HTTP": "80",
        "TURNGATE_DB_PORT": "tcp://127.0.0.8:5432",
        "TURNGATE_DB_SERVICE_PORT": "5432",
    }
    assert load(env=env) == Settings()


def test_an_empty_variable_is_unset(load):
    assert load("port = 1", {"TURNGATE_PORT": "", "OPENAI_API_KEY": " "}) == Settings(port=1)


@pytest.mark.parametrize("text", ['["{}", "{}"]', "{},{}", " {} , {} ", "{},\n{}", "{}\r\n\r\n{}\r\n"])
def test_a_list_is_json_or_separated(load, text):
    env = {"TURNGATE_AUTH__API_KEYS": text.format(ONE, TWO), "TURNGATE_AUTH__ALLOWED_HOSTS": " a , b, "}
    auth = load(env=env).auth
    assert [key.get_secret_value() for key in auth.api_keys] == [ONE, TWO]
    assert auth.allowed_hosts == ["a", "b"]


@pytest.mark.parametrize(
    ("toml", "env"),
    [
        ("", {"TURNGATE_AUTH__API_KEYS": ""}),
        (f'auth.api_keys = ["{ONE}"]', {"TURNGATE_AUTH__API_KEYS_FILE": " "}),
        ("", {"TURNGATE_AUTH__API_KEYS": ","}),
        ("", {"TURNGATE_AUTH__API_KEYS": f"{ONE},"}),
        ("", {"TURNGATE_DATABASE_URL": ""}),
        ("", {"TURNGATE_PROVIDERS__GROQ__API_KEY": ""}),
        ('auth.api_keys = ""', {}),
        ('providers.groq.api_key = ""', {}),
    ],
)
def test_an_empty_credential_stops_start_up(refusal, toml, env):
    assert "is empty" in refusal(toml, env)


def test_the_clients_variables_configure_nothing_and_a_stray_key_is_pointed_out(load, caplog):
    env = {"TURNGATE_URL": "http://localhost:1", "TURNGATE_API_KEY": ONE}
    load(env=env | {"TURNGATE_AUTH__API_KEYS": ONE})
    assert caplog.text == ""
    assert load(env=env) == Settings()
    assert "the gateway reads TURNGATE_AUTH__API_KEYS" in caplog.text


@pytest.mark.parametrize("name", ["Turngate.toml", "TURNGATE.TOML.txt", "turngate.toml.toml", ".env.txt"])
def test_a_misnamed_file_is_not_passed_over(refusal, name):
    Path(name).write_text("")
    assert refusal().startswith(f"rename {name} to ")


@pytest.mark.parametrize(
    "prompt", ["Größe “x” €5", "日本語 🙂 «x» ½¾ ™", "~!@#$%^&*(){}|;+AGE-", "coding: cp1251 é"]
)
def test_utf_8_is_never_taken_for_another_encoding(load, prompt):
    for padding in ("", " "):
        assert load(f'agents.a.system_prompt="{prompt}"{padding}').agents["a"].system_prompt == prompt


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dotenv_file_comes_between_variables_and_the_file(load, encoding):
    lines = [
        "export TURNGATE_PORT=2 # ours",
        "TURNGATE_HOST='b'",
        'groq_api_key = "k"',
        "NO_PROXY=a",
        "OTHER=1",
    ]
    Path(".env").write_text("\n".join(lines), encoding, newline="\r\n")
    settings = load('port = 1\nhost = "a"', {"TURNGATE_HOST": "c"})
    assert (settings.port, settings.host, key_of(settings, "groq")) == (2, "c", "k")
    assert {name for name in os.environ if "PYTEST" not in name} == {"TURNGATE_HOST", "NO_PROXY"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("TURNGATE_PORT: 1", ".env: line 3 is not NAME=value"),
        ('TURNGATE_MODEL="a/b', ".env: line 3 is not NAME=value"),
        ("$env:TURNGATE_PORT=1", ".env: line 3 is not NAME=value"),
        ("TURNGATE_PROT=1", "unknown variable TURNGATE_PROT in .env"),
        ("TURNGATE_AUTH__API_KEYS=${UNSET}", "TURNGATE_AUTH__API_KEYS in .env is empty"),
    ],
)
def test_a_mistake_in_a_dotenv_file_is_named(refusal, line, cause):
    Path(".env").write_text(f"A=1\n\n{line}\n")
    assert cause in refusal()


def test_a_virtual_environment_named_dotenv_is_left_alone(load):
    Path(".env").mkdir()
    assert load() == Settings()


def test_a_variable_reaches_into_a_table_that_the_file_names(load):
    settings = load(
        '[providers.My-LLM]\nbase_url = "http://h"\nmodels = ["m"]',
        {"TURNGATE_PROVIDERS__MY_LLM__API_KEY": "k"},
    )
    assert list(settings.providers) == ["My-LLM"]
    assert (settings.providers["My-LLM"].models, key_of(settings, "My-LLM")) == (["m"], "k")


def test_variables_alone_define_runtimes(load):
    env = {"TURNGATE_RUNTIMES__A__COMMAND": "'/my bin/jan' rpc", "TURNGATE_RUNTIMES__DEFAULT__BUILTINS": "no"}
    runtimes = load(env=env).runtimes
    assert list(runtimes) == ["default", "a"]
    assert runtimes["a"].command == ["/my bin/jan", "rpc"]


def test_a_table_may_be_json_and_single_keys_beat_it(load):
    env = {"TURNGATE_LIMITS__LEASE": "1", "TURNGATE_LIMITS": '{"lease": 2, "heartbeat": 3}'}
    limits = load(env=env).limits
    assert (limits.lease, limits.heartbeat) == (1, 3)


def test_secrets_come_from_files(load):
    Path("keys").write_text(f"{ONE}\r\n{TWO}\r\n", "utf-8-sig")
    Path("key").write_text("three\n")
    settings = load(env={"TURNGATE_AUTH__API_KEYS_FILE": "keys", "OPENAI_API_KEY_FILE": "key"})
    assert [key.get_secret_value() for key in settings.auth.api_keys] == [ONE, TWO]
    assert key_of(settings, "openai") == "three"


def test_a_secret_file_that_is_missing_empty_or_doubled_stops_start_up(refusal):
    name = "TURNGATE_AUTH__API_KEYS"
    Path("empty").write_text("\n")
    assert f"{name}_FILE: cannot read missing" in refusal(env={f"{name}_FILE": "missing"})
    assert f"{name}_FILE: empty is empty" in refusal(env={f"{name}_FILE": "empty"})
    assert "both set" in refusal(env={name: "a", f"{name}_FILE": "empty"})


def test_the_providers_own_variables_define_them(load):
    env = {"OPENAI_API_KEY": "a\n", "OPENAI_BASE_URL": "http://localhost:1/v1/", "ANTHROPIC_API_KEY": "b"}
    settings = load(env=env)
    providers = Catalog(settings).providers
    assert (key_of(settings, "openai"), providers["openai"].base_url) == ("a", "http://localhost:1/v1")
    assert (key_of(settings, "anthropic"), providers["anthropic"].api) == ("b", "anthropic")
    assert Catalog(settings).default_model == "demo/echo"


def test_the_providers_own_variables_only_fill_gaps(load):
    env = {"OPENAI_API_KEY": "usual", "MINE": "mine"}
    assert key_of(load('[providers.openai]\nmodels = ["m"]', env), "openai") == "usual"
    assert key_of(load('[providers.openai]\napi_key_env = "MINE"', env), "openai") == "mine"
    assert load("[providers.groq]", env).providers["groq"].api_key is None


def test_a_named_key_variable_is_read_whatever_its_name(load, refusal):
    toml = '[providers.main]\nbase_url = "http://h"\napi_key_env = "TURNGATE_MAIN_KEY"'
    assert key_of(load(toml, {"TURNGATE_MAIN_KEY": "k\n"}), "main") == "k"
    assert refusal(toml) == "providers.main.api_key_env: TURNGATE_MAIN_KEY is not set, or is empty"


def test_a_bad_value_is_named_with_its_source(refusal):
    assert refusal('port = "x"').startswith("turngate.toml: port: should be a valid integer")
    assert refusal("", {"TURNGATE_LIMITS__LEASE": "5s"}).startswith("TURNGATE_LIMITS__LEASE: limits.lease: ")
    assert refusal("", port=70000).startswith("--port: port: ")
    assert "[providers.main]" in refusal('[providers]\nbase_url = "http://localhost"')
    assert "limits: must be a table" in refusal("limits = 3", {"TURNGATE_LIMITS__LEASE": "5"})
    assert "a JSON object" in refusal("", {"TURNGATE_LIMITS": "5"})
    assert "double quotes" in refusal("", {"TURNGATE_AUTH__API_KEYS": "['a']"})
    assert "a\\nb" in refusal('"a\\nb" = 1')


@pytest.mark.parametrize(
    "toml",
    [
        'database_url = "mysql://u:marked@h/d"',
        '[auth]\napi_keys = ["marked key"]',
        "[auth]\napi_keys = [marked]",
        '[providers.a]\napi_key_env = "sk-marked"',
        '[providers.a]\napi_key_env = "gsk_marked"',
        '[providers.a]\nbase_url = "http://u:marked@h:port"',
        '[providers.a]\napikey = "marked"',
    ],
)
def test_a_refusal_never_shows_a_secret(refusal, toml):
    assert "marked" not in refusal(toml)
