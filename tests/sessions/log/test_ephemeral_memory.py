"""The cap on what ephemeral sessions keep in a node's memory."""

from tests.support.chat import Problem

LIMITS = {"ephemeral_bytes": 100_000}


async def test_a_full_node_refuses_more_ephemeral_work_until_a_session_goes(gateway, chat, new_chat):
    large, small = [await new_chat(gateway, ephemeral=True) for _ in range(2)]
    await large.say("go", "x" * 100_000)
    for problem in (
        await small.refused("turn/start", input="hi"),
        Problem(await gateway.request("POST", "/v1/sessions", {"ephemeral": True})),
    ):
        assert (problem.status, problem.kind) == (429, "quota")
    assert (await chat.say("stored sessions go on", "yes"))["stopReason"] == "completed"
    await large.delete()
    assert (await small.say("hi", "hello"))["stopReason"] == "completed"
