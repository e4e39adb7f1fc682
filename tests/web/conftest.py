"""One browser for all, a gateway and a model server for each module, and a fresh profile for each test.

A test that uses the browser must run in its event loop: `pytest.mark.asyncio(loop_scope="session")`.
"""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support import shared_provider
from tests.support.browser import chromium, profile, site
from tests.support.gateway import Gateway, provider_config
from tests.web.network import network_to
from tests.web.pages import KEY, Console, Tab

DESKTOP = {"viewport": {"width": 1360, "height": 800}}
HELPDESK = {"tools": [{"name": "lookup", "description": "Find an order."}]}

in_browser_loop = pytest_asyncio.fixture(loop_scope="session")


model_server, provider = shared_provider.model_server, shared_provider.provider


@pytest.fixture(scope="module")
def pages_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("<!doctype html><title>An application</title>")
    return folder


@pytest.fixture(scope="module")
def origin(pages_folder):
    with site(pages_folder) as origin:
        yield origin


@pytest.fixture(scope="module")
def claim_grace():
    """No slow page outlasts it. A module whose tests wait for it to run out has a short one."""
    return 30


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server, origin, claim_grace):
    config = provider_config(model_server) | {
        "auth": {"api_keys": [KEY], "allowed_origins": [origin], "custom_sessions": True},
        "agents": {"helpdesk": HELPDESK},
        "limits": {"claim_grace": claim_grace, "drain_timeout": 1},
    }
    config["providers"]["main"]["models"].append("other")
    config["providers"]["main"]["prices"] = {"other": {"input": 1, "output": 10}}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


@in_browser_loop
async def no_leftovers(gateway, provider):
    """A turn that a test left running would take the next test's reply, so its sessions are deleted."""
    yield
    while sessions := (await gateway.get("/v1/sessions"))["sessions"]:
        for session in sessions:
            deleted = await gateway.request("DELETE", f"/v1/sessions/{session['id']}")
            assert deleted.status_code in (204, 404), deleted.text


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as browser:
        yield browser


@in_browser_loop
async def context(request, browser, no_leftovers):
    options = getattr(request, "param", DESKTOP)
    async with profile(browser, timezone_id="Asia/Tokyo", **options) as context:
        yield context


@in_browser_loop
async def api(gateway):
    async with gateway.client() as client:
        yield client


@pytest.fixture
def mint(gateway):
    return lambda user, **body: gateway.ok("POST", "/v1/tokens", {"user": user, **body})


@in_browser_loop
async def network(gateway):
    async with network_to(gateway.port) as network:
        yield network


@pytest.fixture
def new_tab(context, gateway, origin):
    """Opens a page of the application and connects it, straight or `via` a network."""

    async def open_tab(options="", *, via=gateway, **data):
        tab = Tab(await context.new_page(), via.url)
        await tab.page.expose_function("ran", tab.runs.append)
        await tab.page.goto(origin)
        return await tab.connect(options, **data)

    return open_tab


@in_browser_loop
async def console(context, network):
    """The console behind a path prefix, signed in as the operator."""
    console = Console(await context.new_page())
    await console.page.goto(f"{network.url}/")
    await console.sign_in()
    await expect(console.box).to_be_visible()
    return console
