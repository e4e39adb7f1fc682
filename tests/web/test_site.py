"""A site of several pages in several tabs, with the back/forward cache on, as it is for real people."""

import json

import pytest
import pytest_asyncio

from tests.support.browser import ReusedProfile, launch
from tests.support.gateway import Gateway, provider_config
from tests.support.provider import Call, Gate
from tests.support.waiting import until
from tests.web.gateways import gateway_fixture
from tests.web.pages import KEY, Tab

pytestmark = pytest.mark.asyncio(loop_scope="session")
gateway = gateway_fixture(claim_grace=1)

PAGE = """<!doctype html><title>%(name)s</title><a href="b.html">B</a>
<script type="module">
import { connect } from "%(url)s/client.js";
const hold = () => new Promise((resolve) => (window.finish = resolve));
const note = (what) => async (args) => (await ran(what), args.held ? hold() : what);
const paint = note("paint");
addEventListener("pageshow", (event) => (window.restored = event.persisted));
%(script)s
window.session = await connect({ token: %(token)s, remember: "site", ...options });
session.subscribe((state) => (window.state = state));
</script>"""
SCRIPTS = {
    "a": """const options = {tools: {
        paint, only_a: note("only_a"), look: {capability: "read", run: note("look")},
        pay: {approval: true, run: note("pay")},
        go: () => ((location.href = "b.html"), "going"),
        route: () => {
            navigation.addEventListener("navigate", (event) => event.intercept());
            location.href = "next.html";
            setTimeout(() => session.setTools({next: note("next")}));
        },
    }};""",
    "b": """const options = {tools: {paint, only_b: note("only_b")}};""",
    "mcp": """window.register = (name, annotations, signal) => document.modelContext.registerTool({
        name, annotations, description: `Does ${name}.`,
        inputSchema: {type: "object", properties: {sku: {type: "string"}}},
        execute: async ({sku}) => (await ran(name), sku ? {sku} : "plain text"),
    }, {signal});
    window.leaving = new AbortController();
    await register("cart.view", {readOnlyHint: true}, leaving.signal);
    const options = {webmcp: true, tools: {paint}};""",
}
NO_PAGE = "no longer has open"
LONG_FIRST_PICK = """
from turngate.sessions.machine.tools import pages
pages.MAX_FIRST_PICK *= 60
"""
with_a_short_grace = pytest.mark.parametrize("visit", ["gateway"], indirect=True)


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def site_profile(playwright):
    async with launch(playwright, back_forward_cache=True, features=["WebMCP"]) as browser:
        yield await ReusedProfile.open(browser)


@pytest_asyncio.fixture(loop_scope="session")
async def context(site_profile, no_leftovers):
    async with site_profile.use() as context:
        yield context


class SiteTab(Tab):
    async def arrived(self, name):
        await self.page.wait_for_function(
            f"document.title === '{name}' && window.state?.connection === 'open'"
        )

    async def follow_link(self):
        await self.page.get_by_role("link").click()
        await self.arrived("b")

    async def idle(self):
        await self.until("state.status === 'idle'")


@pytest.fixture(scope="module")
def patient_gateway(tmp_path_factory, model_server, origin):
    """However slowly a page loads, no wait of this one runs out."""
    auth = {"api_keys": [KEY], "allowed_origins": [origin]}
    config = provider_config(model_server) | {
        "auth": auth,
        "limits": {"claim_grace": 600, "drain_timeout": 0},
    }
    with Gateway(tmp_path_factory.mktemp("patient"), config, prelude=LONG_FIRST_PICK) as gateway:
        yield gateway


@pytest.fixture
def visit(request, context, origin, pages_folder):
    gateway = request.getfixturevalue(getattr(request, "param", "patient_gateway"))
    for name, script in SCRIPTS.items():
        fields = {"name": name, "url": gateway.url, "token": json.dumps(KEY), "script": script}
        (pages_folder / f"{name}.html").write_text(PAGE % fields)

    async def open_tab(name):
        tab = SiteTab(await context.new_page(), gateway.url)
        await tab.page.expose_function("ran", tab.runs.append)
        await tab.page.goto(f"{origin}/{name}.html")
        await tab.arrived(name)
        return tab

    return open_tab


def offered(request):
    return {name.removeprefix("host__") for name in request.tools}


@with_a_short_grace
async def test_a_link_followed_during_a_call_frees_the_chat_and_back_restores_the_page(visit, provider):
    tab = await visit("a")
    provider.reply(Call("only_a", {"held": True}))
    provider.reply(arrived := Gate(), Call("host__only_b"))
    await tab.start("Go")
    await tab.until("Boolean(window.finish)")

    await tab.follow_link()
    arrived.open()

    await tab.idle()
    assert "may have run" in provider.requests[1].results[0]
    assert (tab.runs, offered(provider.requests[2])) == (["only_a", "only_b"], {"paint", "only_b"})

    await tab.run("history.back()")
    await tab.arrived("a")
    assert await tab.value("restored"), "the page did not come from the back/forward cache"
    provider.reply(Call("only_a"))
    await tab.send("Again")
    assert provider.requests[-1].results == ["only_a"]
    assert "only_b" not in offered(provider.requests[-1])


@with_a_short_grace
async def test_a_call_of_the_page_that_was_left_in_mid_turn_fails_and_says_why(visit, provider):
    tab = await visit("a")
    provider.reply(gate := Gate(), Call("look"))
    await tab.start("Go")
    await gate.reached()
    await tab.follow_link()

    gate.open()

    await tab.idle()
    assert (NO_PAGE in provider.requests[-1].results[0], tab.runs) == (True, [])


@pytest.mark.parametrize(("tool", "then"), [("go", "only_b"), ("route", "next")])
async def test_a_tool_goes_to_another_page_whose_tool_the_model_then_calls(visit, provider, tool, then):
    tab = await visit("a")
    provider.reply(Call(tool))
    provider.reply(Call(then))

    await tab.start("Go")

    await until(lambda: len(provider.requests) == 3)
    assert (provider.requests[2].results[-1], tab.runs) == (then, [then])
    assert then in offered(provider.requests[1])


async def test_the_tab_that_sent_or_approved_runs_the_call_and_each_keeps_its_tools(visit, provider):
    first, second, third = await visit("a"), await visit("a"), await visit("b")
    for tab in (first, second, third, third, second, first):
        provider.reply(Call("paint"))
        await tab.send("Paint")
    assert [tab.runs for tab in (first, second, third)] == [["paint", "paint"]] * 3

    provider.reply(Call("pay"))
    await first.start("Pay")
    await second.run("await session.approve(argument)", await second.until("state.approvals[0]?.requestId"))
    await first.ending()
    assert (first.runs[-1], second.runs[-1]) == ("paint", "pay")

    provider.reply(Call("only_a"))
    await second.run("await session.setTools({fresh: () => 1})")
    await third.send("A tool that this tab lacks")
    assert first.runs[-1] == "only_a"
    assert offered(provider.requests[-1]) >= {"only_a", "only_b", "fresh"}


async def test_a_tab_keeps_its_first_pick_when_it_follows_a_link(visit, provider):
    sender, other = await visit("a"), await visit("b")
    provider.reply(gate := Gate(), Call("only_b"))
    await sender.start("Go")
    await gate.reached()
    await sender.follow_link()

    gate.open()

    await sender.idle()
    assert (sender.runs, other.runs) == (["only_b"], [])


async def test_a_turn_sent_behind_another_pages_turn_has_its_own_pages_tools(visit, provider):
    first = await visit("a")
    provider.reply(gate := Gate(), "one")
    provider.reply(Call("only_b"))
    await first.start("One")
    await gate.reached()
    second = await visit("b")
    await second.start("Two")

    gate.open()

    await second.ending()
    assert second.runs == ["only_b"]


async def test_webmcp_tools_are_offered_and_followed_as_they_come_and_go(visit, provider):
    tab = await visit("mcp")
    declared = "Object.fromEntries(state.tools.map((tool) => [tool.name, tool.capability ?? tool.approval]))"
    assert await tab.value(declared) == {"cart.view": "read", "paint": None}
    provider.respond = lambda request: "ok" if request.results else Call(request.tools[0])
    await tab.send("Look")
    assert provider.requests[-1].results == ["plain text"]

    await tab.run("leaving.abort(); await register('buy', {consequentialHint: true})")

    await tab.until("state.tools.map(({name}) => name).sort().join() === 'buy,paint'")
    provider.reply(Call("buy", {"sku": "tea"}))
    await tab.start("Buy")
    request_id = await tab.until("state.approvals[0]?.requestId")
    assert tab.runs == ["cart.view"]
    await tab.run("await session.approve(argument)", request_id)
    await tab.ending()
    assert provider.requests[-1].results == ['{"sku":"tea"}']


async def test_forget_and_a_removed_id_each_start_a_new_chat(visit):
    tab = await visit("b")
    ids = [await tab.value("session.id")]
    stale_key = "localStorage.setItem('turngate.creation.site', 'of the first release')"
    for step in (stale_key, "session.forget()", "localStorage.removeItem('turngate.session.site')"):
        await tab.run(step)
        await tab.page.reload()
        await tab.arrived("b")
        ids.append(await tab.value("session.id"))
    assert (ids[0] == ids[1], len(set(ids))) == (True, 3)
