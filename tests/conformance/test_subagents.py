"""Delegation: what a child is given, and how its work reaches the host and the parent."""

import json

import pytest

from tests.conformance.harness import ACTUATOR, READ, SUBAGENT_TOOLS, shared_loop
from tests.support.provider import Call, Gate, HttpError, Usage
from tests.support.waiting import until

pytestmark = shared_loop

HOST_PROMPT = "You are the host's own agent."


def is_child(request):
    return "dispatch_subagent" not in request.tools


def dispatch(request, entries):
    """Older builds take any name for a child; newer ones take a defined agent."""
    spec = request.body["tools"][request.tools.index("dispatch_subagent")]
    who = {"agent": "general"} if '"agent":' in json.dumps(spec) else {"name": "mover"}
    return Call(
        "dispatch_subagent", {"subagents": [{**who, "task": "child task", **entry} for entry in entries]}
    )


async def delegating_turn(runtime, child, *entries, parent=lambda request: "parent answer"):
    """A turn that dispatches these entries. `child` and then `parent` script the rest."""

    def respond(request):
        if is_child(request):
            return child(request)
        dispatched = any(message["role"] == "tool" for message in request.messages)
        return parent(request) if dispatched else dispatch(request, entries or [{}])

    runtime.provider.respond = respond
    session = await runtime.session(READ, ACTUATOR, subagents=True, systemPrompt=HOST_PROMPT)
    return await runtime.start_turn(session, "the parent's secret")


def calls(name):
    return lambda request: f"child saw {request.results[0]}" if request.results else Call(name)


async def test_39_subagents_add_four_tools_before_the_hosts(runtime):
    started = await runtime.call("session/start", **runtime.options(READ, subagents=True))
    assert started["tools"] == [*SUBAGENT_TOOLS, "host__look"]
    assert [spec["function"]["name"] for spec in started["toolSpecs"]] == ["host__look"]
    assert (await runtime.ask(started["sessionId"])).tools == started["tools"]


async def test_subagents_follow_builtins_unless_told_otherwise(runtime):
    for options, offered in (({}, set(SUBAGENT_TOOLS)), ({"subagents": False}, set())):
        view = await runtime.call("session/start", **runtime.options(builtins=True, **options))
        assert set(view["tools"]) & set(SUBAGENT_TOOLS) == offered


@pytest.mark.parametrize(
    ("entry", "tools"),
    [({}, ["host__look", "host__move"]), ({"allowed_tools": ["host__look"]}, ["host__look"])],
)
async def test_40_a_child_gets_only_host_tools_its_task_and_its_own_prompt(runtime, entry, tools):
    await runtime.finish(await delegating_turn(runtime, lambda request: "child answer", entry))
    [request] = filter(is_child, runtime.provider.requests)
    assert [name for name in request.tools if name != "message_main_agent"] == tools
    assert "child task" in request.prompt
    assert request.system
    assert HOST_PROMPT not in request.system
    assert b"secret" not in request.raw


async def test_41_a_childs_tool_request_is_top_level_and_names_its_run(runtime):
    turn = await delegating_turn(runtime, calls("look"))
    request = await runtime.answer(turn, "a red door")
    closing = await runtime.finish(turn)
    [start] = turn.events("subagent_start")
    assert start["name"] in ("general", "mover")
    assert request["run_id"] == start["run_id"]
    assert request["run_id"].startswith(f"sub-{start['name']}")
    assert (turn.nested("tool_request"), turn.nested("tool_result")[0]["content"]) == ([], "a red door")
    assert any("<SYSTEM>" in note and "child saw a red door" in note for note in closing.texts("user"))


async def test_the_turn_parks_for_a_child_whose_events_are_nested(runtime):
    gate = Gate()
    turn = await delegating_turn(runtime, lambda request: [gate, "child answer", Usage(70, 7)])
    await turn.event("parked")
    assert not {"done", "subagent_end"} & set(turn.tags)
    gate.open()
    await runtime.finish(turn)

    [start] = turn.events("subagent_start")
    run = {"run_id": start["run_id"], "name": start["name"]}
    assert turn.events("subagent_end") == [{"type": "subagent_end", **run}]
    assert all(run.items() <= wrapper.items() for wrapper in turn.events("subagent"))
    assert [event["text"] for event in turn.nested("token")] == ["child answer"]
    assert [event["usage"]["total_tokens"] for event in turn.nested("turn_usage")] == [77]
    assert [event["run_id"] for event in turn.nested("request_provenance")] == [start["run_id"]]
    assert (turn.nested("done"), turn.nested("messages_updated"), len(turn.events("done"))) == ([], [], 1)
    assert "child answer" not in turn.text


async def test_a_childs_permission_request_is_nested(runtime):
    turn = await delegating_turn(runtime, calls("move"))
    [prompt] = await until(lambda: turn.nested("permission_request"))
    await runtime.call("permission/respond", requestId=prompt["request_id"], decision="allow_once")
    assert (await runtime.answer(turn))["tool_name"] == "move"
    await runtime.finish(turn)
    assert turn.events("permission_request") == []


async def test_a_child_that_fails_does_not_fail_the_turn(runtime):
    turn = await delegating_turn(runtime, lambda request: HttpError(400, "no model for children"))
    await runtime.finish(turn)
    assert "no model for children" in turn.events("subagent_end")[0]["error"]
    assert (turn.events("error"), turn.nested("error")) == ([], [])


async def test_a_child_cannot_dispatch(runtime):
    order = Call("dispatch_subagent", {"subagents": [{"agent": "general", "task": "deeper"}]})
    turn = await delegating_turn(runtime, lambda request: "gave up" if request.results else order)
    await runtime.finish(turn)
    assert (len(turn.events("subagent_start")), turn.nested("tool_result")[0]["is_error"]) == (1, True)


async def test_an_interrupt_cancels_a_childs_open_request(runtime):
    turn = await delegating_turn(runtime, calls("look"))
    request = await turn.event("tool_request")
    await runtime.call("turn/interrupt", sessionId=turn.session_id)
    assert [event["request_id"] for event in turn.events("tool_request_cancelled")] == [request["request_id"]]


async def test_a_failure_of_the_parent_ends_its_children(runtime):
    child, parent = Gate(), Gate()
    turn = await delegating_turn(
        runtime, lambda request: child, parent=lambda request: [parent, HttpError(400)]
    )
    await child.reached()
    parent.open()
    assert (await turn.completed())["stopReason"] == "error"
    await until(lambda: next(filter(is_child, runtime.provider.requests)).abandoned)


async def test_ten_children_run_together_and_the_rest_queue(runtime):
    gate = Gate()
    turn = await delegating_turn(runtime, lambda request: [gate, "child answer"], *[{}] * 11)
    await gate.reached(10)
    await turn.event("parked")
    assert (gate.arrivals, [event["waiting"] for event in turn.events("subagent_queued")]) == (10, [1])
    gate.open()
    await runtime.finish(turn)
    names = {"general", *(f"general-{number}" for number in range(2, 12))}
    assert {event["name"] for event in turn.events("subagent_end")} == names


async def test_a_later_phase_waits_for_the_one_before(runtime):
    turn = await delegating_turn(runtime, lambda request: "child answer", {}, {"phase": 1})
    await runtime.finish(turn)
    assert turn.events("subagent_plan")[0]["pending"] == [{"name": "general-2", "phase": 1}]
    lives = [tag for tag in turn.tags if tag in ("subagent_start", "subagent_end")]
    assert lives == ["subagent_start", "subagent_end"] * 2


async def steering_turn(runtime, tool, args):
    """A turn whose parent calls `tool` once its child's first request is held, and the gate that holds it."""
    child, parent = Gate(), Gate()
    script = [[parent, Call(tool, args)]]
    turn = await delegating_turn(
        runtime,
        lambda request: [child, "child answer"],
        parent=lambda request: script.pop() if script else "over",
    )
    await child.reached()
    parent.open()
    assert [(await turn.event("tool_result"))["is_error"] for _ in range(2)] == [False, False]
    return turn, child


async def test_a_message_reaches_a_running_child(runtime):
    turn, gate = await steering_turn(
        runtime, "message_subagent", {"name": "general", "message": "mind the step"}
    )
    gate.open()
    await runtime.finish(turn)
    assert "mind the step" in list(filter(is_child, runtime.provider.requests))[-1].prompt
    [message] = turn.events("agent_message") + turn.nested("agent_message")
    assert (message["to"], message["text"]) == ("general", "mind the step")


async def test_stopping_a_child_lets_the_turn_end(runtime):
    turn, _ = await steering_turn(runtime, "stop_subagent", {"name": "general"})
    await runtime.finish(turn)
    assert [event["name"] for event in turn.events("subagent_end")] == ["general"]


async def test_list_subagents_names_the_defined_agents(runtime):
    turn = await runtime.calling_turn(await runtime.session(subagents=True), Call("list_subagents"))
    assert "general" in (await runtime.finish(turn)).results[0]
