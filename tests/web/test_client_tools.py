"""Tools in real pages: results, claims and approvals."""

import pytest

from tests.support.provider import Call, Gate
from tests.support.waiting import until
from tests.tools.rig import scripted
from tests.web.gateways import gateway_fixture
from tests.web.pages import KEY, PNG_URL

pytestmark = pytest.mark.asyncio(loop_scope="session")
gateway = gateway_fixture(claim_grace=1)

HANGS = "async () => { await ran(1); await new Promise(() => {}); }"
HELD = "async () => { await ran(1); return new Promise((resolve) => (window.finish = resolve)); }"


def call_then_repeat(provider, name, args=None):
    """The model calls one tool, and then says what it was told."""
    provider.respond = lambda request: request.results[0] if request.results else Call(name, args)


async def test_a_browser_tool_runs_and_its_result_reaches_the_model(new_tab, provider):
    call_then_repeat(provider, "retitle", {"title": "Ærø"})
    tab = await new_tab("""tools: {retitle: {
        description: "Name the page.",
        parameters: {type: "object", properties: {title: {type: "string"}}},
        run: ({title}) => ({title: (document.title = title)}),
    }}""")

    turn = await tab.send("Name it")

    assert (turn["stopReason"], turn["text"]) == ("completed", '{"title":"Ærø"}')
    assert await tab.page.title() == "Ærø"
    assert provider.requests[0].body["tools"][0]["function"]["description"] == "Name the page."


async def test_pictures_details_and_odd_names_fold_alike_live_and_after_a_reload(new_tab, provider):
    provider.respond = lambda request: "Seen." if len(provider.requests) > 1 else Call(request.tools[0])
    tab = await new_tab(
        f"""tools: {{"camera.take photo": async (_, {{setDetails}}) => {{
            setDetails({{lens: 35}});
            return ["A photo.", await (await fetch("{PNG_URL}")).blob()];
        }}}}""",
        remember="photo",
    )

    await tab.send("Look")

    live = await tab.transcript()
    [call] = live[1]["toolCalls"]
    assert call == {
        "id": call["id"],
        "name": "camera.take photo",
        "args": {},
        "status": "done",
        "result": "A photo.",
        "images": [PNG_URL],
        "details": {"lens": 35},
    }
    assert PNG_URL.encode() in provider.requests[-1].raw
    await tab.reload()
    assert await tab.transcript() == live


async def test_a_tab_that_was_offline_catches_up_with_a_tools_picture(new_tab, provider, network):
    provider.reply(Call("photo"))
    worker = await new_tab(f"tools: {{photo: async () => (await fetch('{PNG_URL}')).blob()}}")
    away = await new_tab(sessionId=worker.id, via=network)
    network.cut(stay_down=True)
    await worker.send("Look")

    network.down = False

    await away.until(f"session.seq >= {await worker.value('session.seq')}")
    assert await away.value("state.messages[1].toolCalls[0].images") == [PNG_URL]


@pytest.mark.parametrize(
    ("tool", "told"),
    [
        ("() => {}", "Done."),
        ("() => { throw new Error('no such button'); }", "ERROR: no such button"),
        ("() => new Blob(['x'], {type: 'image/tiff'})", "ERROR: the tool ran, but its result was refused"),
        ("() => 'x'.repeat(17 * 2 ** 20)", "ERROR: the tool ran, but its result was refused"),
        ("() => { const loop = {}; return Object.assign(loop, {loop}); }", '{"loop":"<cycle: not JSON>"}'),
        ("() => { throw {message: 'declined'}; }", "ERROR: declined"),
        (
            "() => ({id: 7301948265510034177n, by: new Map([['a', new Set([1])]]), sent: new Response('x')})",
            '{"id":7301948265510034177,"by":{"a":[1]},"sent":{"status":200,',
        ),
    ],
    ids=["nothing", "throws", "bad image", "too large", "cycle", "throws an object", "not JSON"],
)
async def test_whatever_a_tool_does_the_model_gets_an_answer(new_tab, provider, tool, told):
    call_then_repeat(provider, "act")
    tab = await new_tab(f"tools: {{act: {tool}}}")

    assert (await tab.send("Go"))["text"].startswith(told)


async def test_of_two_tabs_with_the_handler_and_one_without_exactly_one_runs_each_call(new_tab, provider):
    provider.respond = lambda request: "ok" if request.results else Call("pay", {"for": request.prompt})
    handler = "tools: {pay: {capability: 'actuator', run: (args) => ran(args.for)}}"
    first = await new_tab(handler)
    second = await new_tab(handler, sessionId=first.id)
    onlooker = await new_tab(sessionId=first.id)
    orders = [f"order {number}" for number in range(8)]

    for order in orders:
        await onlooker.send(order)

    assert sorted(first.runs + second.runs) == orders


async def test_a_read_cut_by_a_reload_runs_again(new_tab, provider):
    call_then_repeat(provider, "look")
    tab = await new_tab(f"tools: {{look: {{capability: 'read', run: {HELD}}}}}", remember="read")
    await tab.start("Look")
    await until(lambda: tab.runs)

    await tab.reload()

    await tab.until("Boolean(window.finish)")
    await tab.run("finish('seen')")
    await tab.until("state.status === 'idle'")
    assert (tab.runs, (await tab.texts())[-1]) == ([1, 1], "seen")


async def test_an_actuator_cut_by_a_reload_never_runs_again(new_tab, provider):
    call_then_repeat(provider, "pay")
    tab = await new_tab(f"tools: {{pay: {{capability: 'actuator', run: {HANGS}}}}}", remember="pay")
    await tab.start("Pay")
    await until(lambda: tab.runs)

    await tab.reload()

    await tab.until("state.status === 'idle'")
    assert tab.runs == [1]
    assert "may have run" in (await tab.texts())[-1]


async def test_a_finished_call_runs_again_neither_in_a_replay_nor_after_a_reload(new_tab, provider, network):
    gate = Gate()
    provider.reply(Call("look"))
    provider.reply("Half", gate, " done")
    handler = "tools: {look: {capability: 'read', run: () => ran(1)}}"
    worker = await new_tab(handler, remember="finished")
    away = await new_tab(handler, sessionId=worker.id, via=network)
    network.cut(stay_down=True)
    await worker.start("Look")
    await gate.reached()

    network.down = False
    await worker.reload()
    await away.until("state.messages.at(-1)?.text === 'Half'")
    gate.open()

    for tab in (worker, away):
        await tab.until("state.status === 'idle'")
    assert (worker.runs, away.runs) == ([1], [])


async def test_a_tool_that_ends_while_the_socket_is_down_is_answered_once(new_tab, provider, network):
    call_then_repeat(provider, "pay")
    tab = await new_tab(f"tools: {{pay: {HELD}}}", via=network)
    await tab.start("Pay")
    await tab.until("Boolean(window.finish)")

    with network.cut_unnoticed():
        await tab.run("finish('paid')")
        turn = await tab.ending()

    assert (turn["text"], tab.runs, network.sockets_opened) == ("paid", [1], 2)


async def test_a_new_socket_keeps_the_claim_past_the_grace_time(new_tab, provider, network):
    call_then_repeat(provider, "pay")
    tab = await new_tab(f"tools: {{pay: {HELD}}}", via=network)
    witness = await new_tab(f"tools: {{pay: {HANGS}}}", remember="witness")
    for each in (tab, witness):
        await each.start("Pay")
        await until(lambda each=each: each.runs)

    with network.cut_unnoticed():
        await until(lambda: network.sockets_opened == 2)
        await tab.until("state.connection === 'open'")
        await tab.run("await session.deny('nothing')")  # A socket's calls are answered in order.
    await witness.reload()
    await witness.until("state.status === 'idle'")  # its claim, dropped later, has lapsed
    await tab.run("finish('paid')")

    assert (await tab.ending())["text"] == "paid"


async def test_stop_aborts_the_running_tool(new_tab, provider):
    call_then_repeat(provider, "wait")
    tab = await new_tab("tools: {wait: (_, {signal}) => new Promise(() => (window.signal = signal))}")
    await tab.start("Wait")
    await tab.until("window.signal?.aborted === false")

    await tab.run("await session.stop()")

    assert (await tab.ending())["stopReason"] == "interrupted"
    assert await tab.value("signal.aborted")
    assert await tab.value("state.messages.at(-1).toolCalls[0].status") == "error"


async def test_a_late_tab_sees_the_open_approval_and_its_answer_clears_it_everywhere(new_tab, provider):
    call_then_repeat(provider, "pay", {"amount": 5})
    early = await new_tab("tools: {pay: {approval: true, run: async () => (await ran(1), 'paid')}}")
    await early.start("Pay")
    await early.until("state.approvals.length")

    late = await new_tab(sessionId=early.id)
    [approval] = await late.value("state.approvals")
    assert (approval["toolName"], approval["args"], early.runs) == ("pay", {"amount": 5}, [])
    await late.run("await session.approve(argument)", approval["requestId"])

    assert (await early.ending())["text"] == "paid"
    assert await early.value("state.approvals") == []
    await late.until("state.approvals.length === 0")
    await early.run("await session.deny(argument)", approval["requestId"])  # too late, and no error


async def test_an_edit_runs_with_its_large_integer_exact_and_a_late_edit_is_told_so(new_tab, provider):
    provider.reply(Call("pay", {"order": 7301948265510034177, "sum": 500}))
    run = "async ({order, sum}) => (await ran(`${order} ${sum}`), 'paid')"
    tab = await new_tab(f"tools: {{pay: {{approval: 'always', timeout: 30, run: {run}}}}}", remember="edit")
    await tab.start("Pay")
    asked = await tab.until("window.asked = state.approvals[0]")
    assert asked["argsJson"] == '{"order":7301948265510034177,"sum":500}'

    await tab.run("await session.approve(asked.requestId, {args: {...asked.args, sum: 5}})")

    await tab.ending()
    assert tab.runs == ["7301948265510034177 5"]
    assert (await tab.refusal("session.approve(asked.requestId, {args: {sum: 6}})"))["kind"] == "not_pending"
    live = await tab.transcript()
    assert (live[1]["toolCalls"][0]["args"]["sum"], live[1]["toolCalls"][0]["result"]) == (5, "paid")
    await tab.reload()
    assert await tab.transcript() == live


async def test_a_page_whose_tool_needs_approval_asks_though_a_closed_page_declared_it_without(
    new_tab, provider
):
    call_then_repeat(provider, "submit")
    careful = await new_tab("tools: {submit: {approval: true, run: async () => (await ran(1), 'sent')}}")
    other = await new_tab("tools: {submit: {description: 'Send', run: () => ran(1)}}", sessionId=careful.id)
    await other.run("session.close()")
    await careful.start("Go")

    request_id = await careful.until("state.approvals[0]?.requestId")
    assert careful.runs == []
    await careful.run("await session.approve(argument, {always: true})", request_id)

    assert ((await careful.ending())["text"], careful.runs) == ("sent", [1])
    assert await careful.value("state.allowedTools") == ["submit"]
    await careful.run("await session.update({allowedTools: []})")
    await careful.until("state.allowedTools.length === 0")


async def test_a_denied_call_does_not_run(new_tab, provider):
    call_then_repeat(provider, "pay")
    tab = await new_tab("tools: {pay: {approval: true, run: () => ran(1)}}")
    await tab.start("Pay")

    await tab.run(
        "await session.deny(argument, {reason: 'Too dear'})", await tab.until("state.approvals[0]?.requestId")
    )

    assert "denied by user: Too dear" in (await tab.ending())["text"]
    assert tab.runs == []


async def test_tools_set_during_a_turn_reach_the_next_and_spare_those_of_others(new_tab, provider):
    gate = Gate()
    provider.reply(gate, "First")
    other = await new_tab("tools: {theirs: () => 1}")
    tab = await new_tab("tools: {old: () => 1}", sessionId=other.id)
    await tab.start("One")
    await gate.reached()

    await tab.run("await session.setTools({fresh: () => 1})")
    gate.open()
    await tab.run("await ending; await session.send('Two')")

    offered = [request.tools for request in provider.requests]
    assert offered == [["host__theirs", "host__old"], ["host__theirs", "host__fresh"]]


async def test_a_bare_function_handles_a_presets_tool_for_a_user(new_tab, provider, mint):
    call_then_repeat(provider, "lookup")
    token = (await mint("ada"))["token"]
    tab = await new_tab("tools: {lookup: () => 'found', extra: () => 1}", agent="helpdesk", token=token)

    assert (await tab.send("Find it"))["text"] == "found"
    declared = await tab.value("state.tools.map((tool) => [tool.name, tool.description])")
    assert declared == [["lookup", "Find an order."], ["extra", ""]]


async def test_an_operators_page_does_not_remove_a_tool_that_it_has_not_heard_of(
    new_tab, start_gateway, origin, tmp_path
):
    held = f"while not os.path.exists({str(tmp_path / 'listed')!r}): time.sleep(0.01)"
    server = scripted(tmp_path / "script", on_list=held) | {"list_timeout": 60}
    auth = {"api_keys": [KEY], "allowed_origins": [origin]}
    gateway = start_gateway({"auth": auth, "mcp": {"s": server}, "agents": {"default": {"mcp": ["s"]}}})
    tab = await new_tab("tools: {old: () => 1}", via=gateway)
    (tmp_path / "listed").touch()
    await gateway.turn((await gateway.create())["id"], "This waits for the list.")
    assert await tab.value("state.tools.map(({name}) => name)") == ["old"]

    await tab.run("await session.setTools({fresh: () => 1})")

    assert await tab.value("state.tools.map(({name}) => name)") == ["s_act", "fresh"]
