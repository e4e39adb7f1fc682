"""client.js through reloads, cut networks and expiring tokens."""

import pytest

from tests.support.provider import Bulk, Gate, Pause, Reasoning, Text
from tests.support.waiting import until
from tests.web.pages import KEY, own_profile

pytestmark = pytest.mark.asyncio(loop_scope="session")

COLLECT = (
    "window.seen = []; (async () => { for await (const e of session.events()) seen.push(e.params.seq) })()"
)


async def test_a_reload_in_mid_stream_gives_the_same_text(new_tab, provider):
    gate = Gate()
    provider.reply(Reasoning("Let me ", "see."), Text("One\u2028", "two "), gate, Text("three ", "🙂"))
    tab = await new_tab(remember="reload")
    steady = await new_tab(sessionId=tab.id)
    await tab.start("Count")
    await tab.until("state.messages[1]?.text.endsWith('two ')")
    before = await tab.transcript()

    await tab.reload()

    assert await tab.transcript() == before
    gate.open()
    for each in (tab, steady):
        await each.until("state.status === 'idle' && state.messages.length")
    assert await tab.texts() == ["Count", "One\u2028two three 🙂"]
    assert await tab.transcript() == await steady.transcript()


async def test_cuts_during_a_fast_turn_lose_and_repeat_nothing(new_tab, provider, network):
    gates, part = [Gate() for _ in range(4)], Bulk(500)
    provider.reply(*(piece for gate in gates for piece in (part, Pause(0.01), part, gate)))
    tab = await new_tab(via=network)
    await tab.run(COLLECT)
    await tab.start("Go")

    for gate in gates:
        await gate.reached()
        await tab.until("state.connection === 'open'")
        gate.open()
        opened = network.sockets_opened
        network.cut()
        await until(lambda opened=opened: network.sockets_opened > opened)

    assert (await tab.ending())["text"] == part.text * 8
    await tab.until("seen.at(-1) === session.seq")
    seen = await tab.value("seen")
    assert seen == list(range(seen[0], seen[-1] + 1))


async def test_a_prompt_whose_reply_was_lost_starts_one_turn(new_tab, provider, network):
    tab = await new_tab(via=network)
    network.deaf = True
    await tab.start("Only once")
    await until(lambda: provider.requests)
    assert await tab.value("state.messages.map((message) => message.status)") == ["sending"]

    network.cut()

    assert (await tab.ending())["stopReason"] == "completed"
    await tab.send("And next")
    assert [request.prompt for request in provider.requests] == ["Only once", "And next"]
    assert (await tab.texts())[::2] == ["Only once", "And next"]


async def test_prompts_sent_while_offline_go_out_in_order_on_return(new_tab, provider, network):
    tab = await new_tab(via=network)
    network.cut(stay_down=True)
    await tab.until("state.connection === 'reconnecting'")
    await tab.start("First")
    await tab.start("Second")
    assert await tab.texts() == ["First", "Second"]

    network.down = False

    await tab.ending()
    assert [request.prompt for request in provider.requests] == ["First", "Second"]


async def test_a_steer_whose_reply_was_lost_counts_once(new_tab, provider, network):
    gate = Gate()
    provider.reply(gate, "Working")
    tab = await new_tab(via=network)
    witness = await new_tab(sessionId=tab.id)
    await tab.start("Go")
    await tab.until("state.status === 'running'")
    await gate.reached()
    network.deaf = True
    await tab.run("window.steering = session.steer('Faster'); steering.catch(() => {})")
    await witness.until("state.messages.length === 2")

    network.cut()

    assert await tab.refusal("steering") is None
    await tab.until("state.connection === 'open'")
    gate.open()
    await tab.ending()
    assert provider.requests[-1].texts("user") == ["Go", "Faster"]


@own_profile
async def test_a_socket_that_goes_silent_is_replaced(new_tab, network, context):
    await context.clock.install()
    tab = await new_tab(via=network)
    network.deaf = True

    async def gave_up():
        await context.clock.fast_forward(16_000)
        return await tab.value("state.connection === 'reconnecting'")

    await until(gave_up)
    network.deaf = False
    assert (await tab.send("Still there?"))["stopReason"] == "completed"


@own_profile
async def test_a_token_is_renewed_on_the_open_socket_before_it_expires(new_tab, context, mint, network, api):
    tokens = []

    async def short_token():
        tokens.append(await mint("grace", expiresIn=900 if tokens else 15))
        return tokens[-1]

    async def first_has_expired():
        headers = {"Authorization": f"Bearer {tokens[0]['token']}"}
        return (await api.get("/v1/sessions", headers=headers)).status_code == 401

    await context.expose_function("shortToken", short_token)
    await context.clock.install()
    tab = await new_tab("token: shortToken", via=network)

    await context.clock.fast_forward(12_000)  # so that a slow page has all of the token's life to renew it
    await until(first_has_expired)

    assert (await tab.send("Hello"))["stopReason"] == "completed"
    assert len(tokens) > 1
    assert network.sockets_opened == 1


@own_profile
async def test_a_revoked_token_is_replaced_in_mid_turn(new_tab, context, mint, provider, api):
    gate = Gate()
    provider.reply("Before ", gate, "after")
    await context.expose_function("mint", lambda: mint("edsger"))
    tab = await new_tab("token: async () => (await ran(1), (await mint()).token)")
    await tab.start("Go")
    await gate.reached()

    (await api.delete("/v1/tokens", params={"user": "edsger"})).raise_for_status()
    await until(lambda: len(tab.runs) == 2)
    gate.open()

    assert (await tab.ending())["text"] == "Before after"


@pytest.mark.parametrize(
    "fault", ["({detail: 'Server Error'})", "new Promise(() => {})"], ids=["500", "hangs"]
)
@own_profile
async def test_a_token_route_that_fails_once_is_asked_again(new_tab, context, mint, api, fault):
    await context.expose_function("mint", lambda: mint("frances"))
    # The wait for a token is cut short, for the calls that are to fail.
    await context.add_init_script("""const later = setTimeout;
        window.setTimeout = (run, ms, ...rest) =>
            later(run, ms === 10000 && window.calls % 2 ? 0 : ms, ...rest);""")
    tab = await new_tab(f"token: async () => (window.calls = (window.calls ?? 0) + 1) % 2 ? {fault} : mint()")

    (await api.delete("/v1/tokens", params={"user": "frances"})).raise_for_status()

    await tab.until("calls >= 4 && state.connection === 'open'")
    assert (await tab.send("Hello"))["stopReason"] == "completed"


@pytest.mark.parametrize("source", ["'{}'", "() => '{}'"], ids=["text", "a function with nothing newer"])
async def test_a_revoked_token_with_no_successor_closes_the_session(new_tab, mint, api, source):
    tab = await new_tab("token: " + source.format((await mint("barbara"))["token"]))

    (await api.delete("/v1/tokens", params={"user": "barbara"})).raise_for_status()

    await tab.until("state.connection === 'closed'")
    assert await tab.value("state.error.kind") == "unauthenticated"
    assert (await tab.refusal("session.send('Hello')"))["kind"] == "unauthenticated"


async def test_a_cursor_that_the_gateway_refuses_reloads_the_conversation(new_tab, context):
    tab = await new_tab()
    await tab.send("Before")
    # As after the store is restored from a backup: the next socket asks for events past the log's end.
    await tab.run("""
        const Real = WebSocket;
        window.WebSocket = class extends Real {
            constructor(url, protocols) {
                super(url.replace(/after=\\d+/, "after=999999"), protocols);
                window.WebSocket = Real;
            }
        };""")
    again = await tab.connect(sessionId=tab.id)

    await again.send("After")

    assert (await again.texts())[::2] == ["Before", "After"]


async def test_no_address_carries_the_key(new_tab, network):
    tab = await new_tab(via=network, token=f" {KEY}\n")

    assert (await tab.send("Hello"))["stopReason"] == "completed"
    assert network.sockets_opened == 1
    assert not [path for path in network.paths if "operator" in path]
