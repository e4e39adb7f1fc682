"""client.js's state, its commands, and what it says to bad input."""

import pytest
from httpx import URL

from tests.support.provider import Call, Gate, HttpError, StreamError
from tests.support.waiting import until
from tests.web.network import edit_frames
from tests.web.pages import KEY, PNG_URL, own_profile

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_snapshots_are_stable_and_share_unchanged_messages(new_tab):
    tab = await new_tab()
    await tab.send("One")
    await tab.run("const {getSnapshot} = session; window.first = getSnapshot(); window.again = getSnapshot()")

    await tab.send("Two")

    assert await tab.value("first === again && first !== state")
    assert await tab.value("[first.messages.length, state.messages.length]") == [2, 4]
    assert await tab.value("first.messages.every((message, index) => message === state.messages[index])")
    assert await tab.value("state.usage.totalTokens") == 30


async def test_a_rating_shows_on_the_answer_through_a_reload_until_it_is_taken_back(new_tab):
    tab = await new_tab(remember="rated")
    await tab.send("One")
    await tab.run("await session.rate(state.messages[1].turnId, 'down', {comment: 'Too short'})")
    await tab.until("state.messages[1].feedback")
    shown = "state.messages.map(({feedback}) => feedback ?? null)"
    rated = [None, {"rating": "down", "comment": "Too short"}]
    assert await tab.value(shown) == rated

    await tab.reload()
    assert await tab.value(shown) == rated
    await tab.run("await session.rate(state.messages[1].turnId, null)")
    await tab.until("!('feedback' in state.messages[1])")


async def test_queued_inputs_stay_last_through_a_reload_and_can_be_cancelled(new_tab, provider):
    gate = Gate()
    provider.reply("Busy", gate)
    provider.reply("Third's answer")
    tab = await new_tab(remember="queue")
    for text in ("First", "Second", "Third"):
        await tab.start(text)
    await tab.until("state.messages.map(({status}) => status).join() === 'done,streaming,queued,queued'")
    before = await tab.transcript()

    await tab.reload()
    assert await tab.transcript() == before
    await tab.run("await session.stop(state.messages[2].turnId)")
    gate.open()

    await tab.until("state.status === 'idle'")
    assert await tab.texts() == ["First", "Busy", "Third", "Third's answer"]


@pytest.mark.parametrize(
    ("reply", "texts"),
    [
        ([HttpError(400, "out of credit")], ["Go"]),
        (["Partly", StreamError("out of credit")], ["Go", "Partly"]),
    ],
    ids=["before any text", "in mid-text"],
)
async def test_a_failed_turn_resolves_and_marks_its_last_message(new_tab, provider, reply, texts):
    provider.reply(*reply)
    tab = await new_tab(remember="failure")

    turn = await tab.send("Go")

    live = await tab.transcript()
    assert (turn["stopReason"], live[-1]["stopReason"], await tab.texts()) == ("error", "error", texts)
    assert "out of credit" in live[-1]["error"]
    await tab.reload()
    assert await tab.transcript() == live


@own_profile
async def test_a_rewind_drops_the_text_after_its_mark(new_tab, context, provider):
    """The built-in runtime never rewinds, so the second token is turned into a rewind on its way."""

    marks = {}

    def rewind(frame):
        params = frame.get("params", {})
        word = params.get("event", {}).get("text")
        marks[word] = params.get("seq")
        if word != "<rewind>":
            return frame
        return frame | {"method": "turn/rewound", "params": params | {"afterSeq": marks["kept "]}}

    await edit_frames(context, rewind)
    provider.reply("kept ", "dropped ", "<rewind>", "retried")
    tab = await new_tab()

    assert (await tab.send("Go"))["text"] == "kept retried"


async def test_images_and_context_reach_the_model_in_the_order_sent(new_tab, provider):
    tab = await new_tab()

    await tab.run(
        """const image = await (await fetch(argument)).blob();
        session.send("What is this?", {images: [image], context: "On the checkout page"});
        await session.send("Thanks");""",
        PNG_URL,
    )

    assert PNG_URL.encode() in provider.requests[0].raw
    assert b"On the checkout page" in provider.requests[0].raw
    first = (await tab.transcript())[0]
    assert (first["text"], first["images"]) == ("What is this?", [PNG_URL])


async def test_files_go_in_an_input_and_in_a_result(new_tab, provider):
    provider.reply(Call("export"))
    tab = await new_tab('tools: {export: () => new File(["out"], "b.csv")}')

    await tab.run("""await session.send("Read it", {files: [new File(["in"], "a ü.txt")]});""")

    assert '<file name="a ü.txt">\nin' in provider.requests[0].prompt
    assert provider.requests[1].results == ['<file name="b.csv">\nout\n</file>']
    asked, answer, _ = await tab.transcript()
    (given,), (returned,) = asked["files"], answer["toolCalls"][0]["files"]
    assert (given["filename"], given["mediaType"], returned["size"]) == ("a ü.txt", "text/plain", 3)
    assert await tab.value(f"session.download('{returned['fileId']}').then((blob) => blob.text())") == "out"


@own_profile
async def test_earlier_pages_join_up_even_between_a_call_and_its_result(new_tab, context, provider):
    provider.respond = lambda request: "Done" if request.results else [Call("look"), Call("look")]
    await context.route(
        "**/messages*",
        lambda route: route.continue_(url=str(URL(route.request.url).copy_add_param("limit", 2))),
    )
    tab = await new_tab("tools: {look: () => 'seen'}", remember="pages")
    for text in ("One", "Two"):
        await tab.send(text)
    whole = await tab.transcript()
    await tab.reload()
    assert await tab.value("state.hasEarlier")

    await tab.run(
        "while (state.hasEarlier) await Promise.all([session.loadEarlier(), session.loadEarlier()])"
    )

    assert await tab.transcript() == whole


async def test_events_replay_from_a_cursor_go_on_live_and_end_at_close(new_tab, api):
    tab = await new_tab()
    await tab.send("One")

    frames = await tab.run("""
        const frames = [], events = session.events({after: 0});
        session.send("Two").then(() => session.close());
        for await (const frame of events) frames.push(frame);
        return frames;""")

    assert frames == (await api.get(f"/v1/sessions/{tab.id}/events")).json()["events"]


async def test_stop_reaches_an_input_that_is_still_on_its_way(new_tab, provider):
    provider.reply(Gate(), "Never said")
    tab = await new_tab()

    turn = await tab.run("const ending = session.send('Go'); await session.stop(); return ending")

    assert turn["stopReason"] == "interrupted"


async def test_changes_reach_every_tab(new_tab):
    tab = await new_tab()
    other = await new_tab(sessionId=tab.id)
    await tab.send("Forget this")

    await tab.run("""
        await session.setModel("demo/echo");
        await session.reset();
        await session.update({title: "Renamed"});""")

    await other.until("state.title === 'Renamed'")
    assert await other.value("[state.model, state.messages]") == ["demo/echo", []]
    await tab.run("await session.delete()")
    await other.until("state.connection === 'closed' && state.error.kind === 'not_found'")


async def test_connects_that_overlap_remember_one_session(new_tab):
    """React's strict mode runs an effect twice, and a browser may restore two tabs together."""
    tab = await new_tab()
    both = """
        const options = {url: argument.url, token: argument.token, remember: "overlap"};
        const sessions = await Promise.all([client.connect(options), client.connect(options)]);
        await sessions[0].delete();
        return sessions.map(({id}) => id);"""
    given = {"url": tab.gateway_url, "token": KEY}

    first, after_its_deletion = await tab.run(both, given), await tab.run(both, given)

    assert len(set(first)) == len(set(after_its_deletion)) == 1
    assert first != after_its_deletion


async def test_users_of_one_browser_each_get_their_own_remembered_session(new_tab, mint):
    ann, bob = await mint("ann"), await mint("bob")
    first, other, again = [await new_tab(remember="shared", token=user) for user in (ann, bob, ann)]
    assert first.id == again.id != other.id


async def test_a_page_whose_options_have_changed_still_finds_or_replaces_its_session(new_tab, mint):
    ann, bob = await mint("ann"), await mint("bob")
    first = await new_tab(remember="changed", token=ann, title="old")
    await new_tab(remember="changed", token=bob, title="old")
    assert (await new_tab(remember="changed", token=ann, title="new")).id == first.id

    await first.run("localStorage.removeItem('turngate.session.changed')")

    assert (await new_tab(remember="changed", token=ann, title="old")).id != first.id


async def test_a_creation_key_that_was_used_with_other_options_is_replaced(new_tab, gateway):
    await gateway.ok("POST", "/v1/sessions", {"title": "old"}, headers={"Idempotency-Key": "left-behind"})
    tab = await new_tab()
    await tab.run("localStorage.setItem('turngate.creation.stale', 'left-behind')")

    opened = await new_tab(remember="stale", title="new")

    assert await opened.value("state.title") == "new"
    assert (await new_tab(remember="stale")).id == opened.id


async def test_a_missing_token_or_url_is_named(new_tab, origin):
    tab = await new_tab()
    no_token = await tab.refusal(f"client.connect({{url: '{tab.gateway_url}'}})")
    no_gateway = await tab.refusal(f"new client.Turngate({{url: '{origin}'}}).listRuntimes()")
    assert (no_token["kind"], "pass token" in no_token["message"]) == ("unauthenticated", True)
    assert "set url" in no_gateway["message"]


async def test_a_remembered_session_that_is_gone_is_replaced(new_tab):
    first = await new_tab(remember="gone")
    await first.run("await session.delete()")

    second = await new_tab(remember="gone")

    assert second.id != first.id
    assert (await new_tab(remember="gone")).id == second.id


async def test_a_listener_that_throws_does_not_starve_the_others(new_tab):
    tab = await new_tab()
    await tab.run("""
        window.reportError = (error) => (window.reported = error.message);
        session.subscribe(({messages}) => { if (messages.length) throw new Error("a view's bug"); });
        session.subscribe(({messages}) => (window.count = messages.length));""")

    await tab.send("Hello")

    assert await tab.value("[reported, count]") == ["a view's bug", 2]


async def test_bad_input_is_refused_by_name_and_the_session_goes_on(new_tab, network):
    tab = await new_tab()
    network.down = True

    def connecting(options):
        return f"client.connect({{token: '{KEY}', {options}}})"

    refusals = {
        "session.send('  ')": ("invalid_request", "empty"),
        "session.send('x'.repeat(17 * 2 ** 20))": ("too_large", "cap"),
        "session.send('x', {images: ['cat.png']})": ("invalid_request", "data: URL"),
        "session.steer('now')": ("no_active_turn", ""),
        "session.setModel('no/such')": ("unknown_model", "no/such"),
        "session.events({after: 99}).next()": ("bad_cursor", "99"),
        connecting("tools: {shell: () => 1}"): ("invalid_tools", "reserved"),
        connecting("tools: {idle: {description: 'x'}}"): ("invalid_tools", '"idle"'),
        connecting("tools: {pay: {aproval: true, run() {}}}"): ("invalid_tools", '"aproval"'),
        connecting("modle: 'x'"): ("invalid_request", "modle"),
        connecting("sessionId: 'nothing'"): ("not_found", ""),
        connecting("token: 'wrong'"): ("unauthenticated", ""),
        connecting("token: () => undefined"): ("unauthenticated", "token must be"),
        connecting("url: 'localhost:8787'"): ("invalid_request", "http://"),
        connecting(f"url: '{network.url}'"): ("disconnected", "allowed_origins"),
    }
    for expression, (kind, words) in refusals.items():
        error = await tab.refusal(expression)
        assert (error["name"], error["kind"]) == ("TurngateError", kind), expression
        assert words in error["message"]

    await tab.send("Still here")
    assert (await tab.texts())[0] == "Still here"


async def test_the_operator_moves_a_session_to_a_preset_and_changes_its_attributes(new_tab, gateway):
    tab = await new_tab(agent=None, attributes={"tenant": "acme"})
    assert await tab.value("[state.agent, state.attributes]") == [None, {"tenant": "acme"}]

    await tab.run("await session.update({agent: 'helpdesk', attributes: {tenant: 'globex'}})")

    await tab.until("state.agent === 'helpdesk' && state.attributes.tenant === 'globex'")
    assert await tab.value("state.tools.map(({name}) => name)") == ["lookup"]
    operator = f"new client.Turngate({{url: '{gateway.url}', token: '{KEY}'}})"
    listed = await tab.value(f"{operator}.listSessions({{agent: 'helpdesk'}})")
    assert listed["sessions"][0]["id"] == tab.id


async def test_an_operators_page_searches_sums_exports_and_erases(new_tab, start_gateway, origin):
    gateway = start_gateway({"auth": {"api_keys": [KEY], "allowed_origins": [origin]}})
    session_id = (await gateway.create(owner="a/b", attributes={"tenant": "acme"}))["id"]
    await gateway.turn(session_id, "Zeppelin")
    tab = await new_tab(via=gateway)
    await tab.run(f"window.operator = new client.Turngate({{url: '{gateway.url}', token: '{KEY}'}})")
    search = "operator.listSessions({q: 'zeppelin', attributes: {tenant: 'acme'}})"

    async def previews():
        return [session["preview"] for session in (await tab.value(search))["sessions"]]

    assert await until(previews) == ["Zeppelin"]
    summary = await tab.value("operator.usageSummary({groupBy: 'owner', since: new Date(0)})")
    assert [(group["key"], group["turns"]) for group in summary["groups"]] == [("a/b", 1)]
    exported = await tab.value("operator.exportUser('a/b').then((blob) => blob.text())")
    assert "Zeppelin" in exported
    assert exported.endswith('{"type":"end"}\n')
    await tab.run("await operator.eraseUser('a/b')")
    assert await previews() == []


async def test_an_operators_page_with_no_tools_gets_the_default_presets(new_tab, start_gateway, origin):
    auth = {"api_keys": [KEY], "allowed_origins": [origin]}
    tab = await new_tab(
        via=start_gateway({"auth": auth, "agents": {"default": {"tools": [{"name": "look"}]}}})
    )
    assert await tab.value("state.tools.map(({name}) => name)") == ["look"]


async def test_settings_a_schema_and_a_tools_context_reach_the_model(new_tab, provider):
    provider.reply(Call("move"))
    provider.reply("[7]")
    tab = await new_tab("tools: {move: (_, {setContext}) => (setContext('the cart'), 'moved')}")
    await tab.run("await session.update({modelSettings: {topP: 0.5}})")
    await tab.until("state.modelSettings.topP === 0.5")

    turn = await tab.value(
        "session.send('go', {modelSettings: {temperature: 1}, outputSchema: {type: 'array'}})"
    )

    assert (turn["output"], turn["finishReason"], turn["model"]) == ([7], "stop", "main/scripted")
    last = provider.requests[-1]
    assert (last.body["top_p"], last.body["temperature"], b"the cart" in last.raw) == (0.5, 1, True)
