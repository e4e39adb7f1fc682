"""Host, Origin and CORS, on a keyless gateway: there they are all that keeps a foreign page out."""

import httpx
import pytest

from tests.support.gateway import KEY, Gateway
from tests.support.refusals import refused, upgrade
from tests.support.waiting import until
from turngate import Settings, create_app

APP = "https://app.example"
FOREIGN = ["https://evil.example", "null", "", f"{APP}.evil.example", f"{APP}:8443", "http://app.example"]
NEARBY = ["http://127.0.0.1:1", "http://127.0.0.1", "http://localhost:{port}", "ftp://127.0.0.1:{port}"]
PREFLIGHT = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "authorization"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(
        tmp_path_factory.mktemp("gateway"), {"auth": {"keyless": True, "allowed_origins": [APP]}}
    ) as gateway:
        yield gateway


async def with_host(gateway, host, path="/v1/runtimes"):
    return await gateway.request("GET", path, headers={"Host": host})


@pytest.mark.parametrize("origin", FOREIGN + NEARBY)
async def test_a_foreign_origin_can_neither_post_a_form_nor_open_a_socket(gateway, origin):
    origin, session_id = origin.format(port=gateway.port), (await gateway.create())["id"]
    path = f"/v1/sessions/{session_id}/turns"
    form = {"Origin": origin, "Content-Type": "text/plain"}
    for response in (
        await gateway.request("POST", path, {"input": "hello"}, headers=form),
        await gateway.request("OPTIONS", path, headers={"Origin": origin, **PREFLIGHT}),
    ):
        refused(response, 403, "forbidden", "allowed_origins")
        assert "access-control-allow-origin" not in response.headers
    assert await upgrade(gateway, session_id, headers={"Origin": origin}) == 403
    assert await gateway.events(session_id) == []


async def test_the_log_names_a_refused_origin_and_the_setting_once(gateway):
    for origin in ("https://shop.example", "https://shop.example", "https://last.example"):
        await gateway.request("OPTIONS", "/v1/sessions", token=None, headers={"Origin": origin, **PREFLIGHT})

    await until(lambda: "last.example" in gateway.log)
    [line] = [line for line in gateway.log.splitlines() if "https://shop.example" in line]
    assert "auth.allowed_origins" in line


async def test_the_gateways_own_origin_and_the_listed_ones_get_in(gateway):
    for origin in (gateway.url, APP):
        session = await gateway.ok("POST", "/v1/sessions", headers={"Origin": origin})
        assert await upgrade(gateway, session["id"], origin=origin) == "open"


async def test_a_preflight_allows_the_header_but_no_cookies(gateway):
    response = await gateway.request("OPTIONS", "/v1/sessions/x/tools", headers={"Origin": APP, **PREFLIGHT})
    assert response.is_success
    assert response.headers["access-control-allow-origin"] == APP
    assert "PUT" in response.headers["access-control-allow-methods"]
    assert "authorization" in response.headers["access-control-allow-headers"]
    assert "access-control-allow-credentials" not in response.headers


async def test_a_listed_page_can_read_a_refusal_and_its_retry_after(gateway):
    response = await gateway.request("GET", "/v1/sessions", token="wrong", headers={"Origin": APP})
    refused(response, 401, "unauthenticated")
    assert response.headers["access-control-allow-origin"] == APP
    assert "Retry-After" in response.headers["access-control-expose-headers"]
    assert "Origin" in response.headers["vary"]


async def test_any_page_may_import_the_client(gateway):
    response = await gateway.request("GET", "/client.js", headers={"Origin": FOREIGN[0]})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "*")


@pytest.mark.parametrize(
    "host", ["evil.example", "127.0.0.1.evil.example", "evil.example@127.0.0.1", "127.0.0.1/x", "[", ""]
)
async def test_a_foreign_host_is_refused_on_loopback(gateway, host):
    for path in ("/v1/runtimes", "/"):
        refused(await with_host(gateway, host, path), 403, "forbidden", "allowed_hosts")
    assert (await with_host(gateway, host, "/healthz")).status_code == 200


async def test_a_name_that_was_rebound_to_loopback_cannot_open_a_socket(gateway):
    session_id = (await gateway.create())["id"]
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake["Sec-WebSocket-Key"] = "A" * 22 + "=="
    for name, status in (("evil.example", 403), ("localhost", 101)):
        headers = handshake | {"Host": f"{name}:{gateway.port}", "Origin": f"http://{name}:{gateway.port}"}
        response = await gateway.request("GET", f"/v1/sessions/{session_id}/ws", headers=headers)
        assert response.status_code == status


@pytest.mark.parametrize("host", ["localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:8787"])
async def test_loopback_names_are_accepted(gateway, host):
    assert (await with_host(gateway, host)).status_code == 200


async def test_listed_hosts_are_accepted_and_a_key_excuses_nothing(start_gateway):
    gateway = start_gateway({"auth": {"api_keys": [KEY], "allowed_hosts": ["agents.example"]}})
    behind_tls = {"Host": "Agents.Example", "Origin": "https://agents.example"}
    assert (await gateway.request("GET", "/v1/runtimes", headers=behind_tls)).status_code == 200
    refused(await with_host(gateway, "other.example"), 403, "forbidden")
    refused(await gateway.request("GET", "/v1/runtimes", headers={"Origin": APP}), 403, "forbidden")


async def test_a_mounted_gateway_checks_the_host_by_the_address_that_was_called():
    app = create_app(Settings())

    async def on_port_of(address):
        async def server(scope, receive, send):
            await app({**scope, "server": (address, 8000)}, receive, send)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(server)) as client:
            return (await client.get("http://shop.example/docs")).status_code

    assert (await on_port_of("127.0.0.1"), await on_port_of("192.0.2.1")) == (403, 200)


async def test_a_wildcard_admits_subdomains_and_nothing_that_only_looks_like_one(start_gateway):
    auth = {"allowed_hosts": ["*.App.example"], "allowed_origins": ["https://*.app.example"]}
    gateway = start_gateway({"auth": auth})

    async def preflight(origin):
        response = await gateway.request("OPTIONS", "/v1/sessions", headers={"Origin": origin, **PREFLIGHT})
        return response.status_code, response.headers.get("access-control-allow-origin")

    for host in ("acme.app.example", "eu.acme.app.example"):
        assert (await with_host(gateway, f"{host}:8443")).status_code == 200
        assert await preflight(f"https://{host}") == (200, f"https://{host}")
    assert await upgrade(gateway, (await gateway.create())["id"], origin="https://acme.app.example") == "open"
    lookalikes = ("app.example", ".app.example", "*.app.example", "myapp.example", "a.app-example")
    for host in (*lookalikes, "a.app.example.other.example", "other.example/.app.example"):
        refused(await with_host(gateway, host), 403, "forbidden", "allowed_hosts")
        assert await preflight(f"https://{host}") == (403, None)
    for origin in ("http://acme.app.example", "https://acme.app.example:8443"):
        assert await preflight(origin) == (403, None)
