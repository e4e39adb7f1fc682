"""Many users on few processes that each run one turn at a time."""

import asyncio

import psutil

from tests.drivers.end_to_end.standin import launches, received, standin, standin_config
from tests.drivers.end_to_end.subject import STRICT, Subject
from tests.support.gateway import KEY, provider_config
from tests.support.processes import is_running
from tests.support.provider import Gate
from tests.support.waiting import until

TWO = {"min_processes": 2, "max_processes": 2}


async def start(gateway, session, input):
    """Start a turn, and return the arguments of `gateway.ended`."""
    return session, (await gateway.turn(session, input, wait=False))["turnId"]


async def owned(gateway, owner, **body):
    return (await gateway.create(owner=owner, **body))["id"]


async def test_twenty_users_are_served_in_order_however_much_the_first_asks(start_gateway, provider):
    config = provider_config(provider) | {"runtimes": {"jan": STRICT | TWO}, "auth": {"api_keys": [KEY]}}
    gateway = start_gateway(config)
    owners = ["greedy"] * 6 + [f"user-{number:02}" for number in range(19)]
    holders = [await owned(gateway, None) for _ in range(2)]
    sessions = [await owned(gateway, owner) for owner in owners]
    gates = []
    provider.respond = lambda request: gates.append(Gate()) or [gates[-1], request.prompt]
    turns = [await start(gateway, session, "holder") for session in holders]
    await until(lambda: len(gates) == 2)
    turns += [await start(gateway, *each) for each in zip(sessions, owners, strict=True)]

    # One turn ends at a time, so the provider sees them in the order served. The last five are one
    # user's, who may hold only one of the two processes.
    for number in range(len(turns)):
        running = 2 if number < len(turns) - 5 else 1
        await until(lambda count=number + running: len(gates) == count)
        gates[number].open()
    ended = [await gateway.ended(*turn) for turn in turns]
    assert [turn["text"] for turn in ended[2:]] == owners
    assert [request.prompt for request in provider.requests[2:]] == [*owners[5:], *owners[:5]]
    assert len(await gateway.runtime_pids()) == 2


async def test_a_user_who_answers_no_tool_holds_one_process_and_the_rest_go_on(start_gateway):
    gateway = start_gateway(standin_config({"jan": standin(**TWO)}))
    absent = [await owned(gateway, "absent", tools=[{"name": "click"}]) for _ in range(4)]
    others = [await owned(gateway, f"user-{number}") for number in range(19)]
    for session in absent:
        await start(gateway, session, "!call click")
    await gateway.pending(absent[0])
    for round in "first", "second":
        turns = await asyncio.gather(*(gateway.turn(session, round) for session in others))
        assert {turn["text"] for turn in turns} == {f"echo: {round}"}
    states = [(await gateway.get(f"/v1/sessions/{session}"))["status"] for session in absent]
    assert states == ["waiting", "queued", "queued", "queued"]


async def test_a_conversation_stuck_behind_an_open_call_moves_by_recap(start_gateway):
    gateway = start_gateway(standin_config({"jan": standin(**TWO)}, queue_timeout=2))
    jan = Subject(gateway, "jan")
    await until(lambda: all_ready(jan, 2))
    talkers = [await owned(gateway, owner) for owner in ("ann", "bob")]
    for session in talkers:
        await jan.say(session, "noted")
    absent = await owned(gateway, "absent", tools=[{"name": "click"}])
    await start(gateway, absent, "!call click")
    await gateway.pending(absent)
    answers = [(await jan.say(session, "again"))["text"] for session in talkers]
    assert sorted([await jan.restorations(session) for session in talkers]) == [[], ["recap"]]
    moved, stayed = sorted(answers)
    assert ("user: noted" in moved, stayed) == (True, "echo: again")


async def test_a_turn_with_no_process_by_queue_timeout_fails_and_can_be_sent_again(start_gateway):
    gateway = start_gateway(standin_config({"jan": standin(max_processes=1)}, queue_timeout=0.5))
    holder, waiter = await owned(gateway, "ann"), await owned(gateway, "bob")
    async with gateway.socket(holder) as socket:
        await socket.call("turn/start", input="!hang")
        await socket.next("item/step")
        turn = await gateway.turn(waiter, "hello")
        assert (turn["stopReason"], turn["retryable"]) == ("error", True)
        assert "no free process within queue_timeout" in turn["error"]
        await socket.call("turn/interrupt")
        await socket.next("turn/completed")
    assert (await gateway.turn(waiter, "hello"))["text"] == "echo: hello"


async def test_an_unanswered_call_frees_its_process_at_tool_timeout(start_gateway):
    gateway = start_gateway(standin_config({"jan": standin(max_processes=1)}, tool_timeout=0.5))
    absent, waiter = await owned(gateway, "ann", tools=[{"name": "click"}]), await owned(gateway, "bob")
    held = await start(gateway, absent, "!call click")
    assert (await gateway.turn(waiter, "hello"))["text"] == "echo: hello"
    assert "timed out" in (await gateway.ended(*held))["text"]


async def test_a_slow_start_and_twenty_creates_at_once_start_two_processes(start_gateway, tmp_path):
    log, go = tmp_path / "standin.log", tmp_path / "go"
    slow = standin("--log", log, "--start-when", go, min_processes=0, max_processes=2)
    gateway = start_gateway(standin_config({"jan": slow}))
    creating = asyncio.gather(*(owned(gateway, f"user-{number}") for number in range(20)))
    await until(lambda: launches(log))
    go.touch()
    turns = await asyncio.gather(*(gateway.turn(session, "hello") for session in await creating))
    assert {turn["text"] for turn in turns} == {"echo: hello"}
    assert len(launches(log)) == len({pid for pid, _ in received(log, "turn/start")}) == 2


async def test_a_stubborn_process_goes_with_its_child_when_it_hangs_and_at_a_stop(start_gateway, tmp_path):
    log = tmp_path / "standin.log"
    stubborn = standin("--log", log, "--stubborn", max_processes=1)
    gateway = start_gateway(standin_config({"jan": stubborn}, rpc_timeout=4))
    session = await owned(gateway, "ann")
    turn = await gateway.turn(session, "!silent")
    assert (turn["stopReason"], turn["retryable"]) == ("error", True)
    assert (await gateway.turn(session, "!say back"))["text"] == "back"
    hung, second = launches(log)
    assert not psutil.pid_exists(hung["pid"])
    assert gateway.stop() == 0
    assert not psutil.pid_exists(second["pid"])
    await until(lambda: not is_running(hung["child_pid"]) and not is_running(second["child_pid"]))


async def all_ready(subject, count):
    return [process["state"] for process in (await subject.listing())["processes"]] == ["ready"] * count
