"""A page that watched a conversation and a page that loads it afterwards show the same messages."""

import random

import pytest

from tests.support.provider import Call, Cut, Gate, HttpError, Reasoning, Text
from tests.support.waiting import until
from tests.web.network import edit_frames
from tests.web.pages import own_profile
from turngate.protocol.conversation.transcript import MAY_HAVE_RUN, NOT_RUN

pytestmark = pytest.mark.asyncio(loop_scope="session")

TOOLS = """tools: {
    works: () => "fine",
    throws: () => { throw new Error("broken"); },
    asks: {approval: true, run: () => "allowed"},
    hangs: () => new Promise(() => {}),
}"""
ENDINGS = [
    "completes",
    "steered",
    "stopped",
    "stopped in a call",
    "denied",
    "refused",
    "cut",
    "cut in a call",
]


def opening(dice):
    return [*dice.choice([[], [Reasoning("Hm", "m.")]]), *dice.choice([[], [Text("Let ", "me ")]])]


async def play(tab, provider, dice, ending):
    """One turn: a few rounds of calls, and then `ending`."""
    for _ in range(dice.randrange(3)):
        calls = [Call(dice.choice(["works", "throws"])) for _ in range(dice.randint(1, 3))]
        provider.reply(*opening(dice), *calls)
    gate = Gate()
    last = {
        "stopped in a call": [Call("works"), Call("hangs"), Call("works")],
        "denied": [Call("asks")],
        "cut": [Cut()],
        "cut in a call": [Call("works", {"half": "written"}), Cut()],
    }.get(ending, ["end."])
    provider.reply(
        *([HttpError(400, "no")] if ending == "refused" else [*opening(dice), "Now ", gate, *last])
    )
    await tab.start(ending)
    if ending == "refused":
        return
    await tab.until("state.messages.at(-1).text.endsWith('Now ')")
    if ending in ("steered", "stopped"):
        await tab.run("await session.steer('Also this')")
    if ending == "stopped":
        await tab.run("await session.stop()")
    gate.open()
    if ending == "stopped in a call":
        await tab.until("state.messages.at(-1).toolCalls.length === 3 && state.status === 'waiting'")
        await tab.run("await session.stop()")
    if ending == "denied":
        await tab.run("await session.deny(argument)", await tab.until("state.approvals[0]?.requestId"))


@pytest.mark.parametrize("seed", range(3))
async def test_however_turns_end(new_tab, provider, gateway, seed):
    dice = random.Random(seed)
    watcher = await new_tab(TOOLS)
    latecomer = await new_tab(sessionId=watcher.id)

    for ending in dice.sample(ENDINGS, len(ENDINGS)):
        await play(watcher, provider, dice, ending)
        turn = await watcher.ending()

        assert turn["text"] == (await gateway.ended(watcher.id, turn["turnId"]))["text"], ending
        await latecomer.reload()
        assert await latecomer.transcript() == await watcher.transcript(), ending


@own_profile
async def test_calls_that_a_runtime_leaves_without_results(new_tab, provider, context):
    """As when it dies. The built-in runtime reports each result, so here they are lost on the way."""

    await edit_frames(context, lambda frame: frame.get("method") != "item/tool_result" and frame)
    provider.reply(Call("works"), Call("throws"))
    provider.reply(Call("hangs"), Call("asks"))
    tab = await new_tab(TOOLS.replace("new Promise", "ran(1) && new Promise"))
    await tab.start("Go")
    await until(lambda: tab.runs)

    await tab.run("await session.stop(); await ending")

    calls = await tab.value("state.messages.flatMap((message) => message.toolCalls)")
    assert [(call["status"], call["result"]) for call in calls] == [
        ("done", "fine"),
        ("error", "ERROR: broken"),
        ("error", f"ERROR: {MAY_HAVE_RUN}"),
        ("error", NOT_RUN),
    ]
