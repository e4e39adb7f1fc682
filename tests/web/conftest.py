"""One browser, one gateway and one model server for all. Each test starts with no session and empty storage.

A test that uses the browser must run in its event loop: `pytest.mark.asyncio(loop_scope="session")`.
"""

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support import shared_provider
from tests.support.browser import ReusedProfile, launch, profile, site
from tests.web.gateways import gateway_fixture
from tests.web.network import network_to
from tests.web.pages import DESKTOP, Console, Tab

TIME_ZONE = "Asia/Tokyo"

in_browser_loop = pytest_asyncio.fixture(loop_scope="session")
for_all_tests = pytest_asyncio.fixture(scope="session", loop_scope="session")

model_server, provider = shared_provider.model_server_fixture("session"), shared_provider.provider
gateway = gateway_fixture("session")


@pytest.fixture(scope="session")
def pages_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("<!doctype html><title>An application</title>")
    return folder


@pytest.fixture(scope="session")
def origin(pages_folder):
    with site(pages_folder) as origin:
        yield origin


async def delete_sessions(gateway):
    async with gateway.client() as client:
        while sessions := (await client.get("/v1/sessions")).json()["sessions"]:
            for session in sessions:
                deleted = await client.delete(f"/v1/sessions/{session['id']}")
                assert deleted.status_code in (204, 404), deleted.text


@in_browser_loop
async def no_leftovers(gateway, provider):
    """A turn that a test left running would take the next test's reply, so its sessions are deleted."""
    await delete_sessions(gateway)  # those of a test that used no browser
    yield
    await delete_sessions(gateway)


@for_all_tests
async def playwright():
    async with async_playwright() as playwright:
        yield playwright


@for_all_tests
async def browser(playwright):
    async with launch(playwright) as browser:
        yield browser


@for_all_tests
async def reused_profile(browser):
    return await ReusedProfile.open(browser, timezone_id=TIME_ZONE, **DESKTOP)


@in_browser_loop
async def context(request, browser, reused_profile, no_leftovers):
    """Given options as an indirect parameter, as by `own_profile`, it is a new Playwright context."""
    if options := getattr(request, "param", None):
        chosen = profile(browser, timezone_id=TIME_ZONE, **options)
    else:
        chosen = reused_profile.use()
    async with chosen as context:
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
    await console.open_signed_in(f"{network.url}/")
    await expect(console.box).to_be_visible()
    return console
