"""An answer that loses its runtime goes on. `test_faults.py` has the other ways to lose one."""

import pytest

from tests.support.chat import configuration, said
from tests.support.gateway import Gateway
from tests.support.provider import Call, Gate, HttpError, Reasoning
from tests.support.waiting import until

APIS = {"chat": "openai", "responses": "responses", "claude": "anthropic", "mistral": "openai"}
MODELS = ["scripted", "claude-haiku-4-5", "claude-sonnet-4-5", "claude-opus-4-6", "mistral-large"]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    config = configuration(model_server, resume_attempts=2)
    main = config["providers"]["main"] | {"models": MODELS}
    config["providers"] |= {name: main | {"api": api} for name, api in APIS.items()}
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as gateway:
        yield gateway


async def cut_at(gateway, gate):
    await gate.reached()
    await gateway.kill_runtimes()


async def test_each_provider_is_asked_in_the_way_that_it_allows(gateway, new_chat, provider):
    thinking = {"modelSettings": {"reasoningEffort": "low"}}
    cases = [
        ("chat/scripted", {}, False),
        ("responses/scripted", {}, False),
        ("mistral/mistral-large", {}, False),
        ("claude/claude-opus-4-6", {}, False),
        ("claude/claude-haiku-4-5", thinking, False),
        ("claude/claude-haiku-4-5", {}, True),
    ]
    turns = []
    for number, (model, options, _) in enumerate(cases):
        chat = await new_chat(gateway, model=model)
        turns.append((chat, (await chat.hold(f"case {number}", **options))[0]))

    def carry_on(request):
        prefilled = request.messages[-1]["role"] == "assistant"
        return [" and the rest"] if prefilled else [Reasoning("I was cut off."), "so f", "ar and the rest"]

    provider.respond = lambda request: carry_on(request) if request.cut_answer else None
    await gateway.kill_runtimes()

    for number, (chat, turn_id) in enumerate(turns):
        turn = await chat.ended(turn_id)
        assert (turn["stopReason"], turn["text"]) == ("completed", "so far and the rest")
        resumed = [each for each in provider.requests if f"case {number}" in each.texts("user")][1]
        assert (resumed.messages[-1]["role"] == "assistant") == cases[number][2]
        assert await chat.events("item/reasoning") == []
    for number, (chat, _) in enumerate(turns):
        await chat.say("next")
        assert provider.requests[-1].texts("user") == [f"case {number}", "next"]
        assert provider.requests[-1].texts("assistant") == ["so far and the rest"]
    assert provider.violations == []


async def test_a_server_that_refuses_a_prefill_after_all_is_asked_with_a_note(gateway, new_chat, provider):
    chat = await new_chat(gateway, model="claude/claude-sonnet-4-5")
    turn_id, _ = await chat.hold()
    provider.reply(HttpError(400, "This model does not support assistant message prefill."))
    provider.reply("so far and the rest")
    await gateway.kill_runtimes()
    assert (await chat.ended(turn_id))["text"] == "so far and the rest"
    assert [request.messages[-1]["role"] for request in provider.requests] == ["user", "assistant", "user"]


async def test_a_half_written_call_is_dropped_and_a_forced_call_is_still_forced(gateway, chat, provider):
    provider.reply("Clicking", Call("click", {"n": 1}), Gate())
    provider.reply("Clicking", Call("click", {"n": 2}))
    tab = await chat.tab()
    turn_id = await chat.start("go", modelSettings={"toolChoice": "required"})
    await tab.next("item/tool_call_started")
    await gateway.kill_runtimes()
    (request,) = await gateway.pending(chat.id)
    await chat.call("tool/respond", requestId=request["requestId"], content="clicked")
    await chat.ended(turn_id)
    assert request["args"] == {"n": 2}
    assert [request.body.get("tool_choice") for request in provider.requests] == ["required"] * 2 + [None]
    assert said(provider.requests[-1].messages) == said(await chat.messages())[:-1]


async def test_an_output_is_checked_whole_and_not_enforced_from_its_middle(gateway, new_chat, provider):
    chat = await new_chat(gateway, tools=[])
    provider.reply('{"city": "Os', Gate())
    provider.reply('lo"}')
    tab = await chat.tab()
    await chat.start("go", outputSchema={"type": "object", "required": ["city"]})
    await tab.next("item/token")
    await gateway.kill_runtimes()
    assert (await tab.next("turn/completed"))["output"] == {"city": "Oslo"}
    assert ["response_format" in request.body for request in provider.requests] == [True, False]


async def test_only_resumptions_that_get_nowhere_are_counted(gateway, chat, provider):
    turn_id, gate = await chat.hold()
    for pieces in ([], ["and on "], [], [Reasoning("hm")]):
        provider.reply(*pieces, following := Gate())
        await cut_at(gateway, gate)
        gate = following
        if "and on " in pieces:
            await until(lambda: text_ends(chat, turn_id, "and on "))
    await cut_at(gateway, gate)
    turn = await chat.ended(turn_id)
    assert (turn["stopReason"], turn["retryable"], turn["text"]) == ("error", True, "so far and on ")
    assert len(await chat.events("turn/resumed")) == 4
    await chat.say("next")
    assert said(provider.requests[-1].messages) == said(await chat.messages())[:-1]


async def text_ends(chat, turn_id, ending):
    return (await chat.get(f"/turns/{turn_id}"))["text"].endswith(ending)


async def test_a_resumed_answer_that_is_stopped_or_fails_keeps_its_text_once(gateway, new_chat, provider):
    stopped, failed = await new_chat(gateway), await new_chat(gateway)
    turn_ids = [(await stopped.hold("stop"))[0], (await failed.hold("fail"))[0]]
    provider.reply(gate := Gate(), when="stop")
    provider.reply(HttpError(401, "no"), when="fail")
    await gateway.kill_runtimes()
    await gate.reached()
    await stopped.call("turn/interrupt")
    for chat, turn_id, reason in zip((stopped, failed), turn_ids, ("interrupted", "error"), strict=True):
        assert (await chat.ended(turn_id))["stopReason"] == reason
        await chat.say("next")
        assert provider.requests[-1].texts("assistant") == ["so far "]


async def test_the_parent_is_told_of_each_subagent_whose_report_was_lost(gateway, provider, new_chat):
    chat = await new_chat(gateway, subagents=True)
    phases = {"read": 0, "unread": 1, "working": 2, "planned": 3}
    jobs = [{"name": name, "task": f"task {name}", "phase": phase} for name, phase in phases.items()]
    provider.reply(Call("dispatch_subagent", {"subagents": jobs}), when="parent")
    provider.reply(slow := Gate(), "second report", when="task unread")
    provider.reply(Call("click"), when="task working")

    def parent(request):
        if "'read' finished" in request.prompt:
            slow.open()
            return ["Thinking", Gate()]
        return " on." if request.cut_answer else None

    provider.respond = parent
    turn_id = await chat.start("parent")
    (request,) = await gateway.pending(chat.id)
    await chat.call("tool/claim", requestId=request["requestId"], claimKey="k")
    await until(lambda: text_ends(chat, turn_id, "Thinking"))
    await gateway.kill_runtimes()

    assert ((await chat.ended(turn_id))["stopReason"], await chat.outcomes()) == ("completed", ["unknown"])
    notes = [text.split("\n")[1] for text in provider.requests[-1].texts("user")[1:]]
    lost = [f"Subagent '{name}' was lost:" for name in ("unread", "working", "planned")]
    assert notes == ["Subagent 'read' finished:", *lost]
    ends = [item["event"] for item in await chat.events("item/subagent_end")]
    assert [(end["name"], "error" in end) for end in ends] == [
        ("read", False),
        ("unread", False),
        ("working", True),
    ]
    await chat.check_log()
