"""What Jan keeps for each working directory: threads, `agent.toml` and memory."""

import tomli_w

from tests.conformance.harness import (
    CONFIG_READ_ONCE,
    NO_MEMORY,
    NO_PROJECTS,
    NO_THREADS,
    OTHER_MODEL,
    shared_loop,
)
from tests.support.provider import Provider

pytestmark = shared_loop

QUESTION = "Where is the spare gripper kept?"
ANSWER = "The spare gripper is kept in locker 4471."
RECALL = b"# Project Memory"


def threads_of(runtime, session):
    return list(runtime.home.glob(f".jan/projects/*/threads/{session}"))


async def used_project(runtime):
    """A working directory, a saved session of it, and the path of its `agent.toml`."""
    cwd = runtime.project()
    session = await runtime.start_session(cwd=cwd)
    await runtime.ask(session)
    [thread] = threads_of(runtime, session)
    return cwd, session, thread.parent.parent / "agent.toml"


async def recalls(runtime, session):
    """Whether asking the question brings memory into the request. The answer is there to be indexed."""
    runtime.provider.reply(ANSWER)
    return RECALL in (await runtime.ask(session, QUESTION)).raw


async def test_11_a_completed_turn_is_saved_as_a_thread(runtime):
    runtime.jan_only(NO_THREADS)
    session = await runtime.session(ephemeral=False)
    await runtime.ask(session)
    await runtime.call("session/archive", sessionId=session)
    assert len(threads_of(runtime, session)) == 1


async def test_15_a_fork_that_cannot_be_set_up_leaves_its_source(runtime):
    runtime.jan_only(NO_PROJECTS)
    _, session, config = await used_project(runtime)
    config.write_text("[agent\nnot toml")
    assert (await runtime.refusal("session/fork", sessionId=session))["code"] == -32602
    assert (await runtime.call("session/resume", sessionId=session))["sessionId"] == session


async def test_a_configuration_that_breaks_refuses_new_sessions(fresh):
    await fresh.greet()
    fresh.jan_only(CONFIG_READ_ONCE)
    (fresh.home / ".jan" / "config.toml").write_text("[providers\nnot toml")
    assert (await fresh.refusal("session/start", **fresh.options()))["code"] == -32602
    assert await fresh.close() == 0


async def test_37_each_project_can_have_its_own_provider(runtime):
    runtime.jan_only(NO_PROJECTS)
    with Provider(models=["own"]) as left, Provider(models=["own"]) as right:
        sessions = {}
        for name, provider in (("left", left), ("right", right)):
            cwd, _, config = await used_project(runtime)
            config.write_text(
                tomli_w.dumps({"provider": {**provider.jan_table(), "name": name, "api_key": name}})
            )
            sessions[name] = await runtime.session({"name": name}, cwd=cwd, model="own")
        for name, provider in (("left", left), ("right", right)):
            await runtime.run_turn(sessions[name], "hello")
            [request] = provider.requests
            assert (request.headers["authorization"], request.tools) == (f"Bearer {name}", [f"host__{name}"])
            assert request.headers["x-client-request-id"] == f"jan-{sessions[name]}"


async def test_32_an_answer_is_recalled_in_a_later_session_of_the_project(runtime):
    runtime.jan_only(NO_MEMORY)
    cwd = runtime.project()
    assert [await recalls(runtime, await runtime.start_session(cwd=cwd)) for _ in range(2)] == [False, True]


async def test_33_ephemeral_sessions_neither_recall_nor_are_saved(runtime):
    cwd = runtime.project()
    await recalls(runtime, await runtime.start_session(cwd=cwd))
    session = await runtime.start_session(cwd=cwd, ephemeral=True)
    assert not await recalls(runtime, session)
    assert b"4471" not in runtime.provider.requests[-1].raw
    await runtime.call("session/model/set", sessionId=session, model=OTHER_MODEL)
    assert not await recalls(runtime, session)
    fork = (await runtime.call("session/fork", sessionId=session))["sessionId"]
    assert not await recalls(runtime, fork)
    assert threads_of(runtime, session) + threads_of(runtime, fork) == []


async def test_44_a_session_with_its_own_prompt_feeds_memory_but_gets_none(runtime):
    runtime.jan_only(NO_MEMORY)
    cwd = runtime.project()
    for _ in range(2):
        assert not await recalls(runtime, await runtime.start_session(cwd=cwd, systemPrompt="Be brief."))
    assert await recalls(runtime, await runtime.start_session(cwd=cwd))
