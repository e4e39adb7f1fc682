"""What is safe with no settings, and where secrets must never be."""

import json
import stat

import httpx
import psutil
import pytest

import turngate
from tests.support.gateway import KEY, Gateway, provider_config
from tests.support.provider import HttpError
from tests.support.refusals import refused, upgrade
from turngate.access.keys import operator_keys
from turngate.protocol.errors import StartupError
from turngate.settings import Settings

COLD = {"default": {"min_processes": 0}}


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), args=["--keyless"]) as gateway:
        yield gateway


async def test_keyless_a_direct_local_caller_is_the_operator_and_a_token_still_a_user(keyless):
    assert "callers on this machine are the operator" in keyless.output
    token = await keyless.token("ann")
    refused(await keyless.request("GET", "/v1/usage", token=token), 403, "forbidden")
    refused(await keyless.request("GET", "/v1/usage", token="wrong"), 401, "unauthenticated")
    assert not (keyless.data_dir / "operator.key").exists()


@pytest.mark.parametrize("header", ["", "Bearer", "Basic"])
async def test_an_empty_credential_never_passes(keyless, gateway, header):
    for each in (keyless, gateway):
        response = await each.request("GET", "/v1/usage", token=None, headers={"Authorization": header})
        refused(response, 401, "unauthenticated")
        offer = {"Sec-WebSocket-Protocol": "bearer."}
        assert await upgrade(each, (await each.create())["id"], token=None, headers=offer) == 4401


@pytest.mark.parametrize("name", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via"])
async def test_keyless_nobody_gets_in_through_a_proxy(keyless, name):
    headers = {name: "127.0.0.1"}
    refused(await keyless.request("GET", "/v1/sessions", headers=headers), 401, "unauthenticated", "direct")
    assert await upgrade(keyless, (await keyless.create())["id"], headers=headers) == 4401


async def test_a_keyless_app_in_another_server_serves_no_remote_client(tmp_path):
    auth = {"keyless": True, "allowed_hosts": ["agents.example"]}
    app = turngate.create_app(Settings(data_dir=tmp_path, runtimes=COLD, auth=auth))
    async with turngate.running(app):
        for client, status in ((("127.0.0.1", 1), 200), (("192.0.2.1", 1), 401), (None, 401)):
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=client)) as http:
                assert (await http.get("http://localhost/v1/sessions")).status_code == status
                assert (await http.get("http://agents.example/v1/sessions")).status_code == 401


async def test_an_app_in_another_server_makes_a_key_also_beside_jwks(tmp_path):
    auth = {"jwks_url": "http://127.0.0.1:9/keys", "issuer": "login", "audience": "agents"}
    app = turngate.create_app(Settings(data_dir=tmp_path, runtimes=COLD, auth=auth))
    async with turngate.running(app), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        assert (await http.get("http://localhost/v1/sessions")).status_code == 401
        headers = {"Authorization": f"Bearer {(tmp_path / 'operator.key').read_text().strip()}"}
        assert (await http.get("http://localhost/v1/sessions", headers=headers)).status_code == 200


@pytest.mark.parametrize("text", ["", "\n", "short", f"{KEY}\n{KEY}", f"{KEY}é"])
def test_a_key_file_that_holds_no_usable_key_stops_the_start(tmp_path, text):
    (tmp_path / "operator.key").write_text(text)
    with pytest.raises(StartupError, match=r"operator\.key must hold one key"):
        operator_keys(Settings(data_dir=tmp_path), generate=True)


async def test_a_configured_key_is_asked_for_and_none_is_made(gateway):
    refused(await gateway.request("GET", "/v1/sessions", token=None), 401, "unauthenticated", "api_keys")
    assert not (gateway.data_dir / "operator.key").exists()


@pytest.mark.parametrize(("host", "named"), [("127.0.0.1", "localhost"), ("0.0.0.0", "any.example")])
async def test_with_none_configured_it_makes_a_key_and_keeps_it(start_gateway, host, named):
    gateway = start_gateway({"host": host})
    file = gateway.data_dir / "operator.key"
    key = file.read_text().strip()
    assert len(key) >= 48 and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert str(file) in gateway.output and key not in gateway.output + gateway.log
    response = await gateway.request("GET", "/v1/usage", token=None)
    assert "/" not in refused(response, 401, "unauthenticated", "operator.key")["detail"]
    await gateway.get("/v1/usage", token=key, headers={"Host": named})
    gateway.stop()
    file.write_text(f"\ufeff{key}\r\n")  # as an editor may save it
    gateway.start()
    await gateway.get("/v1/usage", token=key)


async def test_nothing_in_the_data_folder_is_open_to_other_os_users(start_gateway, tmp_path, provider):
    (tmp_path / "gateway-1" / "data").mkdir(parents=True)
    (tmp_path / "gateway-1" / "data").chmod(0o755)
    gateway = start_gateway(provider_config(provider))
    await gateway.turn((await gateway.create())["id"], "hello")
    modes = {path.name: path.stat().st_mode for path in (gateway.data_dir, *gateway.data_dir.rglob("*"))}
    assert {"data", "store.db", "workspace"} <= modes.keys()
    assert stat.S_IMODE(modes.pop("data")) == 0o755  # The gateway did not make it.
    assert [name for name, mode in modes.items() if mode & 0o077] == []


async def test_a_runtime_inherits_none_of_the_gateways_secrets(start_gateway):
    names = ("TURNGATE_AUTH__API_KEYS", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "DATABASE_URL")
    gateway = start_gateway(env=dict.fromkeys(names, KEY))
    (runtime,) = (await gateway.get("/v1/runtimes", token=KEY))["runtimes"]
    child = psutil.Process(runtime["processes"][0]["pid"])
    assert KEY not in str([child.environ(), child.cmdline()])
    assert child.environ()["HOME"].startswith(str(gateway.data_dir))
    assert not [file.path for file in child.open_files() if "store." in file.path]
    files = [path for path in gateway.data_dir.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


async def test_no_key_or_token_shows_in_a_log_an_error_an_event_or_a_metric(start_gateway, provider):
    config = {**provider_config(provider), "auth": {"api_keys": [KEY]}, "log_level": "debug"}
    provider_key, wrong = config["providers"]["main"]["api_key"], "wrong-key-with-a-mark-0123456789"
    gateway = start_gateway(config)
    token = await gateway.token("ann")
    session_id = (await gateway.create(token=token))["id"]
    shown = []
    for secret in (KEY, token, wrong):
        session = f"/v1/sessions/{session_id}"
        for method, path, body, headers in (
            ("GET", f"{session}?token={secret}", None, {}),
            ("GET", f"{session}/events?after={secret}&limit={secret}", None, {}),
            ("GET", f"/v1/sessions/{secret}", None, {"Cookie": secret}),
            ("GET", f"/{secret}", None, {}),
            ("GET", "/v1/runtimes", None, {"Origin": f"https://{secret}"}),
            ("POST", f"{session}/turns", {"input": "hello", "token": secret, "wait": secret}, {}),
        ):
            response = await gateway.request(method, path, body, token=secret, headers=headers)
            shown += [response.text, dict(response.headers)]
        offer = {"Sec-WebSocket-Protocol": f"bearer.{secret}"}
        await upgrade(gateway, session_id, token=None, headers=offer, key=secret)
        await upgrade(gateway, session_id, token=None, headers=offer, origin="null", key=secret)
        await upgrade(gateway, session_id, headers={"Sec-WebSocket-Protocol": f"bearer.{secret}=/ ("})
        async with gateway.socket(session_id, token=token) as socket:
            refresh = {"jsonrpc": "2.0", "id": 1, "method": "auth/refresh", "params": {"token": secret}}
            for raw in (secret, json.dumps(refresh)):
                shown.append(await socket.send_raw(raw))

    provider.reply(HttpError(401, f"Incorrect API key provided: {provider_key}"))
    turn = await gateway.turn(session_id, "hello", token=token)
    assert "Incorrect API key" in turn["error"]
    shown += [turn, await gateway.events(session_id), (await gateway.request("GET", "/metrics")).text]
    gateway.stop()
    assert "GET /v1/sessions/{id} 401" in gateway.log
    for place in (*map(str, shown), gateway.log, gateway.output):
        assert [secret for secret in (KEY, token, wrong, provider_key) if secret in place] == [], place
