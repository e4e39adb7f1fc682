"""No transport, and no kind of call, skips a hook."""

import sys

import pytest

from tests.drivers.end_to_end.standin import standin
from tests.hooks.served import Guarded
from tests.support import mcp_server
from tests.support.browser import chromium, profile
from tests.support.chat import Chat, Problem, configuration, said
from tests.support.gateway import KEY, RpcError
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.provider import Call, Gate


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model_server):
    folder = tmp_path_factory.mktemp("gateway")
    crm = {"command": [sys.executable, mcp_server.__file__, str(folder / "record")], "approval": False}
    config = configuration(model_server) | {
        "mcp": {"crm": crm | {"list_timeout": 60}},
        "runtimes": {"main": {}, "jan": standin(builtins=True, sandbox=False, min_processes=0)},
        "agents": {"default": {"server_tools": ["refund"], "subagents": True}, "crm": {"mcp": ["crm"]}},
    }
    with Guarded(folder, config) as gateway:
        yield gateway


@pytest.fixture
async def chat(gateway, provider):
    (gateway.folder / "notes").write_text("")
    return Chat(gateway, provider, (await gateway.create(owner="ann"))["id"])


async def test_turns_and_steers_over_rest_and_the_socket(gateway, chat, provider):
    async def refused_everywhere(method):
        problem = await chat.refused(method, input="password")
        assert (problem.status, problem.kind, problem.message) == (422, "refused", "No passwords.")
        with pytest.raises(RpcError) as caught:
            await socket.call(method, input="password")
        assert (caught.value.kind, caught.value.message) == ("refused", "No passwords.")

    async with gateway.socket(chat.id, token=await gateway.token("ann")) as socket:
        await refused_everywhere("turn/start")
        assert await chat.events() == []
        turn_id, gate = await chat.hold()
        await refused_everywhere("turn/steer")
        assert (await chat.refused("turn/start", input="password", ifBusy="queue")).kind == "refused"
        for _ in range(2):
            await socket.call("turn/steer", input="card 4242", idempotencyKey="k")
        gate.open()
        await chat.ended(turn_id)
    assert gateway.notes().count("steer card 4242") == 1
    assert [event["input"] for event in await chat.events("turn/steered")] == ["card [card]"]
    assert "card [card]" in str(provider.requests[-1].messages)


@pytest.mark.parametrize("route", ["/agui", "/chat"])
async def test_an_adapter_is_refused_and_can_post_a_rewritten_message_again(gateway, chat, route):
    def post(id, text):
        message = {"id": id, "role": "user", "content": text, "parts": [{"type": "text", "text": text}]}
        return gateway.request(
            "POST", chat.path + route, {"threadId": "t", "runId": "r", "messages": [message]}
        )

    problem = Problem(await post("1", "password"))
    assert (problem.status, problem.kind, problem.message) == (422, "refused", "No passwords.")
    replies = [await post("2", text) for text in ("card 4242", "card 4242")]
    assert [reply.status_code for reply in replies] == [200, 200]
    assert gateway.notes() == ["turn password", "turn card 4242"]
    assert said(await chat.messages())[0] == ("user", "card [card]")


@pytest.mark.parametrize("route", ["/agui", "/chat"])
async def test_a_message_that_an_adapter_refuses_changes_nothing(gateway, chat, provider, route):
    def post(*said, tools=()):
        messages = [
            {"id": id, "role": "user", "content": text, "parts": [{"type": "text", "text": text}]}
            for id, text in said
        ]
        declared = [{"name": name} for name in tools] if route == "/agui" else {name: {} for name in tools}
        body = {"threadId": "t", "runId": "r", "messages": messages, "tools": declared}
        return gateway.request("POST", chat.path + route, body)

    await post(("1", "hello"))
    provider.reply(Call("paint"))
    await post(("1", "hello"), ("2", "paint it"), tools=["paint"])
    before = await chat.get()
    assert before["status"] == "waiting"

    for messages in ([("1", "password")], [("1", "hello"), ("3", "password")], [("4", "password")]):
        assert Problem(await post(*messages, tools=["other"])).kind == "refused"
        assert await chat.get() == before

    await post(("2", "paint it"), ("4", "password"), ("5", "card 4242"), ("6", "thanks"))
    assert provider.requests[-1].prompt.endswith("card [card]\nthanks")
    assert b"password" not in provider.requests[-1].raw


SEND = """async ([sessionId, token]) => {
  const session = await (await import("/client.js")).connect({ sessionId, token });
  const shown = new Promise((resolve) =>
    session.subscribe(({ messages }) => messages.some(({ text }) => text === "so far") && resolve(messages)),
  );
  session.send("card 4242");
  return (await shown).map(({ text }) => text);
}"""


async def test_a_page_shows_only_the_rewritten_message_while_it_is_answered(gateway, chat, provider):
    provider.reply("so far", gate := Gate())
    async with chromium() as browser, profile(browser) as context:
        page = await context.new_page()
        await page.goto(gateway.url)
        shown = await page.evaluate(SEND, [chat.id, await gateway.token("ann")])
    gate.open()
    assert shown == ["card [card]", "so far"]


async def test_a_subagents_call(gateway, chat, provider):
    provider.reply(Call("dispatch_subagent", {"subagents": [{"task": "the task"}]}), when="delegate")
    provider.reply(Call("refund", {"sum": 500}), when="the task")
    await chat.say("delegate")
    assert gateway.notes() == ["turn delegate", "tool refund 500"]
    assert any("denied by the application: Too much." in str(each.results) for each in provider.requests)


async def test_an_mcp_call(gateway, chat, provider):
    crm = Chat(gateway, provider, (await gateway.create(agent="crm"))["id"])
    for sum in (500, 5):
        await crm.say("pay", Call("crm_pay", {"sum": sum}))
    assert [call["args"] for call in mcp_server.recorded(gateway.folder / "record")] == [{"sum": 5}]


async def test_a_runtimes_own_tool_that_asks_for_permission(gateway, chat, provider):
    jan = Chat(gateway, provider, (await gateway.create(agent=None, runtime="jan"))["id"])
    await jan.say("!shell rm everything")
    assert gateway.notes()[-1] == "tool shell rm everything"
    assert await jan.events("item/permission_request") == []
    await jan.start("!shell ls")
    assert [request["kind"] for request in await gateway.pending(jan.id)] == ["permission"]
    await jan.delete()


async def test_a_forwarded_turn_is_checked_once_on_the_node_that_holds_its_session(tmp_path):
    def node(name):
        port = free_port()
        config = {"database_url": url, "node_url": f"http://127.0.0.1:{port}", "auth": {"api_keys": [KEY]}}
        return Guarded(
            tmp_path / name, config | {"agents": {"default": {"server_tools": ["refund"]}}}, port=port
        )

    with Postgres() as postgres:
        url = postgres.new_database()
        with node("holder") as holder, node("entry") as entry:
            chat = Chat(entry, None, (await holder.create())["id"])
            assert (await chat.refused("turn/start", input="password")).message == "No passwords."
            assert (await chat.say('/call refund {"sum": 5}'))["text"] == "refunded"
            assert holder.notes() == [
                "turn password",
                'turn /call refund {"sum": 5}',
                "tool refund 5",
                "refund 5",
            ]
            assert entry.notes() == []
