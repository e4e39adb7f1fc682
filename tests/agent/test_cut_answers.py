"""A hosted agent's answer goes on after a kill and after a deploy, on the three real frameworks.

Each restart imports the frameworks again, so all cases share both. In a case, each `yield` is a restart.
"""

import asyncio
from contextlib import ExitStack
from importlib.util import find_spec

from tests.agent.hosting import answer, hosting, open_chat, runs
from tests.support.chat import said
from tests.support.gateway import PATIENCE
from tests.support.needs import need
from tests.support.provider import Call, Gate, Reasoning
from tests.support.shared_provider import model_server, provider  # noqa: F401
from tests.support.waiting import until

FRAMEWORKS = PYDANTIC, OPENAI, LANGGRAPH = [
    f"checked_{name}" for name in ("pydantic_ai", "openai_agents", "langgraph")
]
IMPORT_TIMEOUT = 150


class Case:
    """One session, with a script of its own. Its inputs end in its id, by which the model knows it."""

    def __init__(self, chat, framework):
        self.chat, self.framework = chat, framework
        self.script, self.requests = [], []

    async def start(self, text, *replies):
        self.input, self.script = f"{text} {self.chat.id}", list(replies)
        self.turn_id = await self.chat.start(self.input)

    async def has_said(self, text):
        async def so_far():
            turn = await self.chat.get(f"/turns/{self.turn_id}")
            assert turn["status"] != "ended", turn
            return turn["text"] == text

        await until(so_far)

    async def ending(self):
        turn = await self.chat.ended(self.turn_id)
        return turn["stopReason"], turn["text"]

    async def is_given_up(self):
        turn = await self.chat.ended(self.turn_id)
        assert (turn["stopReason"], turn["retryable"]) == ("error", True)
        assert await self.chat.events("turn/resumed") == []

    async def remembered(self):
        """What the model is sent of the conversation so far, with the next turn."""
        await self.start("next")
        assert await self.ending() == ("completed", "ok")
        (request,) = (each for each in self.requests if each.prompt == self.input)
        return said(request.messages)[:-1]

    def ran(self, name):
        return [args.get("text") for tool, args in runs(self.chat) if tool == name]


async def an_answer_that_is_cut_twice_is_one_message(case):
    whole = "One two three four five six."
    await case.start("count", ["One two thr", Gate()])
    await case.has_said("One two thr")
    case.script = [[Reasoning("I was cut off."), "One tw", "o three four ", Gate()]]
    yield
    await case.has_said("One two three four ")
    case.script = [["four five", " six."]]
    yield
    assert await case.ending() == ("completed", whole)
    assert [request.cut_answer for request in case.requests] == [None, "One two thr", "One two three four "]
    assert len({request.system for request in case.requests}) == 1
    assert case.ran("output") == [whole]
    assert case.ran("seen") == [whole] * (case.framework != LANGGRAPH)
    assert case.ran("streamed") == [whole] * (case.framework == PYDANTIC)
    assert case.ran("input") == [case.input] * 3 * (case.framework != PYDANTIC)
    counts = [len(await case.chat.events(name)) for name in ("turn/resumed", "item/step", "item/reasoning")]
    assert counts == [2, 1, 0]
    conversation = [("user", case.input), ("assistant", whole)]
    assert said(await case.chat.messages()) == conversation
    assert await case.remembered() == conversation


async def finished_calls_stay_and_a_half_written_one_is_dropped(case):
    await case.start("who", ["Asking.", Call("whoami")], ["Clicking", Call("click", {"n": 1}), Gate()])
    await case.has_said("Asking.\n\nClicking")

    async def is_writing_the_call():
        return len(await case.chat.events("item/tool_call_started")) == 2

    await until(is_writing_the_call)
    case.script = [[Call("click", {"n": 2})], ["Done."]]
    yield
    assert (await answer(case.chat, "tool/respond", content="clicked"))["args"] == {"n": 2}
    assert await case.ending() == ("completed", "Asking.\n\nClicking\n\nDone.")
    assert (len(case.ran("whoami")), len(case.ran("input"))) == (1, case.framework != PYDANTIC)
    conversation = said(await case.chat.messages())
    assert said(case.requests[-1].messages) == conversation[:-1]
    assert await case.remembered() == conversation


async def a_deploy_waits_for_the_agents_own_tool(case):
    await case.start("pack", [Gate()])
    await until(lambda: case.requests)
    case.script = [[Call("pack")], ["Packed."], ["Packed."]]  # The handover may cut the first answer.
    yield
    await until(lambda: case.ran("pack"))
    yield
    assert await case.ending() == ("completed", "Packed.")
    assert (case.requests[-1].texts("tool"), len(case.ran("pack"))) == (["packed"], 1)


async def a_call_that_no_model_asked_for_is_not_made_again(case):
    await case.start("look first", ["I see", Gate()])
    await answer(case.chat, "tool/respond", content="a page")
    await case.has_said("I see")
    yield
    await case.is_given_up()
    assert len(await case.chat.events("item/tool_request")) == 1


async def nor_is_one_from_the_agent_that_was_handed_the_turn(case):
    await case.start("help", [Call("transfer_to_clerk")], ["I see", Gate()])
    await answer(case.chat, "tool/respond", content="a page")
    await case.has_said("I see")
    yield
    await case.is_given_up()
    assert len(await case.chat.events("item/tool_request")) == 1


async def a_rejected_answer_is_taken_back_whole(case):
    await case.start("speak", ["That is ru", Gate()])
    await case.has_said("That is ru")
    case.script = [["That is rude."], ["Sorry."]]
    yield
    assert await case.ending() == (("error", "") if case.framework == OPENAI else ("completed", "Sorry."))
    assert case.ran("output")[0] == "That is rude."
    assert "cut off" not in str(await case.remembered())


async def an_answer_that_the_model_does_not_continue_is_not_checked(case):
    await case.start("speak", ["Well", Gate()])
    await case.has_said("Well")
    case.script = [[""]]
    yield
    turn = await case.chat.ended(case.turn_id)
    assert (turn["error"], turn["retryable"]) == ("the model did not carry on its answer", True)
    assert case.ran("output") == []


async def an_input_that_had_not_passed_is_still_refused(case):
    await case.start("my password", ["Your pass", Gate()])
    await case.has_said("Your pass")
    case.script = [[Gate()]]
    yield
    assert (await case.chat.ended(case.turn_id))["error"] == "the agent's guardrail refused the input"
    assert await case.remembered() == []


async def the_agent_that_was_handed_the_turn_goes_on(case):
    asking = [Call("expert", {"input": f"advise {case.chat.id}"})]
    await case.start("bill", asking, ["Advice."], [Call("transfer_to_billing")], ["You owe", Gate()])
    await case.has_said("You owe")
    case.script = [["You owe nothing."]]
    yield
    assert await case.ending() == ("completed", "You owe nothing.")
    assert case.requests[-1].system == "You do the billing."
    assert len(await case.chat.events("item/step")) == 3


async def an_enforced_format_is_not_carried_on(case):
    await case.start("count", [Call("transfer_to_counter")], ['{"response": [1,', Gate()])
    await case.has_said('{"response": [1,')
    yield
    await case.is_given_up()


async def what_a_tool_put_in_the_state_stays(case):
    await case.start("choose", [Call("choose")], ["You ha", Gate()])
    await case.has_said("You ha")
    case.script = [["You have "]]
    yield
    assert await case.ending() == ("completed", "You have ")
    assert case.ran("output") == ["You have a hat"]


CASES = {
    an_answer_that_is_cut_twice_is_one_message: FRAMEWORKS,
    finished_calls_stay_and_a_half_written_one_is_dropped: FRAMEWORKS,
    a_deploy_waits_for_the_agents_own_tool: FRAMEWORKS,
    a_call_that_no_model_asked_for_is_not_made_again: FRAMEWORKS,
    nor_is_one_from_the_agent_that_was_handed_the_turn: [OPENAI],
    a_rejected_answer_is_taken_back_whole: [PYDANTIC, OPENAI],
    an_answer_that_the_model_does_not_continue_is_not_checked: [OPENAI],
    an_input_that_had_not_passed_is_still_refused: [OPENAI],
    the_agent_that_was_handed_the_turn_goes_on: [OPENAI],
    an_enforced_format_is_not_carried_on: [OPENAI],
    what_a_tool_put_in_the_state_stays: [LANGGRAPH],
}


async def test_answers_go_on_after_a_kill_and_after_a_deploy(tmp_path, provider):  # noqa: F811
    need(all(map(find_spec, ("pydantic_ai", "agents", "langchain"))), "run scripts/setup frameworks")
    cases = {}

    def respond(request):
        case = next(case for case in cases if case.chat.id in str(request.texts("user")))
        case.requests.append(request)
        return ["ok"] if request.prompt.startswith("next") else case.script.pop(0)

    async def go_on():
        async def imported():
            await asyncio.sleep(0.2)  # Asking more often would take CPU from the imports.
            runtimes = (await gateway.get("/v1/runtimes"))["runtimes"]
            return all(it["capabilities"] for it in runtimes) and runtimes

        for runtime in await until(imported, timeout=IMPORT_TIMEOUT):
            assert runtime["capabilities"]["continueAnswers"]
        for case, steps in cases.items():
            print(case.framework, steps.__name__)
            await anext(steps, None)

    provider.respond = respond
    limits = {"rpc_timeout": IMPORT_TIMEOUT, "drain_timeout": 3600}
    with hosting(tmp_path, FRAMEWORKS, provider=provider, **limits) as gateway, ExitStack() as stack:
        stack.callback(gateway.kill)  # After a failure, a drain would wait for the turns that are left.
        await asyncio.gather(
            *(
                gateway.ok("POST", "/v1/sessions", {"runtime": it}, timeout=IMPORT_TIMEOUT)
                for it in FRAMEWORKS
            )
        )
        for scenario, names in CASES.items():
            for name in names:
                case = Case(await open_chat(gateway, name), name)
                cases[case] = scenario(case)
        await go_on()

        gateway.kill()
        (tmp_path / "runs-restarted").touch()
        gateway.start()
        await go_on()

        gateway.process.terminate()
        await until(lambda: "stopping: running turns" in gateway.log)
        (tmp_path / "runs-packed").touch()
        assert await asyncio.to_thread(gateway.process.wait, PATIENCE) == 0
        gateway.start()
        await go_on()

        for case in cases:
            await case.chat.check_log()
    assert provider.violations == []
