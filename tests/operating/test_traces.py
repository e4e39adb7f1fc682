"""Traces, from real gateways to an OTLP receiver."""

import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.trace import get_current_span

from tests.cluster.nodes import Nodes, answer_path
from tests.support.gateway import KEY, provider_config
from tests.support.mcp_server import HttpMcpServer, recorded
from tests.support.provider import Call, HttpError, Text, Usage
from tests.support.receiver import Receiver
from tests.support.waiting import until
from turngate.client import Client, ServerTools

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
WORD = "xylophonist"
AGENT = """
from opentelemetry.trace import get_current_span

async def agent(turn):
    yield f"{get_current_span().get_span_context().span_id:016x}"
"""


class Collector(Receiver):
    def env(self, **more):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "50", **more}

    def spans(self):
        found = [
            SimpleNamespace(
                name=span.name,
                trace=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                start=span.start_time_unix_nano,
                end=span.end_time_unix_nano,
                failed=span.status.code == span.status.STATUS_CODE_ERROR,
                events=[event.name for event in span.events],
                tags={
                    each.key: plain(each.value) for each in (*source.resource.attributes, *span.attributes)
                },
            )
            for post in self.at("/v1/traces")
            for source in ExportTraceServiceRequest.FromString(post.body).resource_spans
            for scope in source.scope_spans
            for span in scope.spans
        ]
        return sorted(found, key=lambda span: span.start)

    async def turn(self, turn_id):
        """The turn's span, once it has come, and all others of its trace."""
        (top,) = await until(lambda: [s for s in self.spans() if s.tags.get("turngate.turn.id") == turn_id])
        return top, [span for span in self.spans() if span.trace == top.trace and span.id != top.id]


def plain(value):
    found = getattr(value, value.WhichOneof("value"))
    return [plain(each) for each in found.values] if value.HasField("array_value") else found


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


async def test_a_turn_is_one_trace_with_its_tools_and_no_text(collector, provider, start_gateway, tmp_path):
    tools, seen = ServerTools(), []

    @tools.tool(approval=True)
    def refund(why: str) -> str:
        """Refund."""
        seen.append(f"{get_current_span().get_span_context().span_id:016x}")
        return WORD

    with HttpMcpServer(tmp_path / "calls") as mcp:
        preset = {"mcp": ["shop"], "tools": tools.declarations, "system_prompt": WORD, "subagents": True}
        config = provider_config(provider) | {
            "mcp": {"shop": {"url": mcp.url, "list_timeout": 60}},
            "agents": {"help": preset},
        }
        gateway = start_gateway(config, env=collector.env(OTEL_EXPORTER_OTLP_HEADERS="x-key=k"))
        calls = Call("refund", {"why": WORD}), Call("shop_look", {"tag": WORD}), Call(f"I am a {WORD}")
        provider.reply(HttpError(429, WORD))
        provider.reply(WORD, *calls, Usage(prompt=30, completion=4))
        provider.reply(WORD, Usage(prompt=50, completion=2))
        session_id = (await gateway.create(agent="help", owner=WORD, title=WORD))["id"]
        path = f"/v1/sessions/{session_id}"
        async with Client(gateway.url, gateway.key) as client:
            serving = asyncio.create_task(tools.serve(client))
            turn = await gateway.ok("POST", f"{path}/turns", {"input": WORD}, headers=TRACED)
            (request,) = await gateway.pending(session_id)
            decision = {"decision": "allow_once", "reason": WORD}
            await gateway.ok("POST", f"{path}/permission-requests/{request['requestId']}", decision)
            top, spans = await collector.turn(turn["turnId"])
            serving.cancel()
            await asyncio.wait([serving])

        assert (top.name, top.trace, top.parent, top.failed) == ("invoke_agent help", TRACE, CALLER, False)
        assert top.tags.items() >= {
            *{"service.name": "turngate", "gen_ai.conversation.id": session_id}.items(),
            *{"gen_ai.usage.input_tokens": 80, "gen_ai.usage.output_tokens": 6}.items(),
        }
        assert all(s.parent == top.id and top.start <= s.start <= s.end <= top.end for s in spans)
        assert all(s.name.startswith(s.tags["gen_ai.operation.name"]) for s in (top, *spans))
        first, unknown, refunded, looked, last = spans
        assert [(span.name, span.failed, span.events) for span in spans] == [
            ("chat scripted", False, ["retry"]),
            ("execute_tool other", True, []),
            (
                "execute_tool refund",
                False,
                [
                    "approval.requested",
                    "approval.allow_once",
                    "tool.requested",
                    "tool.claimed",
                    "tool.answered",
                ],
            ),
            ("execute_tool shop_look", False, ["tool.requested", "tool.claimed", "tool.answered"]),
            ("chat scripted", False, []),
        ]
        assert first.end <= refunded.start <= looked.end <= last.start
        assert (first.tags["gen_ai.provider.name"], first.tags["gen_ai.usage.input_tokens"]) == ("main", 30)
        assert [s.tags["gen_ai.response.finish_reasons"] for s in (first, last)] == [["tool_call"], ["stop"]]
        assert 0 < last.tags["gen_ai.response.time_to_first_chunk"] <= (last.end - last.start) / 1e9
        assert unknown.tags["error.type"] == "tool_error"
        assert seen == [refunded.id]
        assert recorded(mcp.record)[0]["traceparent"] == f"00-{TRACE}-{looked.id}-01"

        def respond(request):
            """The subagent fails, and so does the main agent once it has heard of that."""
            dispatch = Call("dispatch_subagent", {"subagents": [{"name": WORD, "task": "work"}]})
            answers = {} if request.prompt == "work" else {2: dispatch, 4: "waiting"}
            return answers.get(len(request.messages), HttpError(400, WORD))

        provider.respond = respond
        async with gateway.socket((await gateway.create(agent="help"))["id"]) as socket:
            top, spans = await collector.turn((await socket.call("turn/start", input=WORD))["turnId"])
        (subagent,) = (span for span in spans if span.name == "invoke_agent subagent")
        assert (top.parent, top.failed, subagent.parent, subagent.failed) == ("", True, top.id, True)
        assert [(s.name, s.failed) for s in spans if s.parent == subagent.id] == [("chat scripted", True)]

    assert all(post.headers["x-key"] == "k" and WORD.encode() not in post.body for post in collector.posts)


async def test_text_when_asked_for_and_a_python_agent_in_the_trace(
    collector, provider, start_gateway, tmp_path
):
    (tmp_path / "own.py").write_text(AGENT)
    runtimes = {"default": {}, "own": {"kind": "python", "agent": "own:agent", "folder": str(tmp_path)}}
    env = collector.env(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true", OTEL_SERVICE_NAME="shop")
    (folder := tmp_path / "gateway-1").mkdir()
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in env.items()))
    gateway = start_gateway(provider_config(provider) | {"runtimes": runtimes})

    provider.reply(Call("paint", {"color": "gold"}))
    provider.reply(Text("It is ", "gold."))
    async with gateway.socket(
        (await gateway.create(tools=[{"name": "paint"}]))["id"], headers=TRACED
    ) as page:
        turn = await page.call("turn/start", input="Paint it")
        request = (await page.next("item/tool_request"))["event"]
        await page.call("tool/respond", requestId=request["request_id"], content="painted")
    top, (first, tool, _) = await collector.turn(turn["turnId"])
    assert (top.parent, top.tags["service.name"]) == (CALLER, "shop")
    said, answer = (json.loads(top.tags[f"gen_ai.{side}.messages"]) for side in ("input", "output"))
    assert said == [{"role": "user", "parts": [{"type": "text", "content": "Paint it"}]}]
    assert answer[0]["parts"] == [{"type": "text", "content": "It is gold."}]
    assert json.loads(first.tags["gen_ai.output.messages"])[0]["parts"][0]["type"] == "tool_call"
    assert [tool.tags[f"gen_ai.tool.call.{key}"] for key in ("arguments", "result")] == [
        '{"color":"gold"}',
        "painted",
    ]

    await collector.turn((await gateway.turn((await gateway.create(ephemeral=True))["id"], WORD))["turnId"])
    assert not any(WORD.encode() in post.body for post in collector.posts)

    session_id, broken = (await gateway.create(runtime="own"))["id"], {"traceparent": "00-nonsense"}
    turn = await gateway.turn(session_id, "hello", wait=True)
    top, (chat,) = await collector.turn(turn["turnId"])
    assert (turn["text"], chat.tags["gen_ai.operation.name"]) == (top.id, "chat")
    turn = await gateway.ok("POST", f"/v1/sessions/{session_id}/turns", {"input": "hi"}, headers=broken)
    assert (await collector.turn(turn["turnId"]))[0].parent == ""


async def test_a_forwarded_turn_that_outlives_its_node_is_one_span(collector, tmp_path, postgres):
    with Nodes(tmp_path, postgres) as nodes:
        holder, other = (nodes.start(env=collector.env()) for _ in range(2))
        session_id = (await holder.create(tools=[{"name": "click"}]))["id"]
        body = {"input": "/call click {}"}
        turn = await other.ok("POST", f"/v1/sessions/{session_id}/turns", body, headers=TRACED)
        (request,) = await other.pending(session_id)
        await until(collector.spans)
        holder.kill()

        async def is_answered():
            return (
                await other.request("POST", answer_path(session_id, request), {"content": "ok"})
            ).is_success

        await until(is_answered)
        top, spans = await collector.turn(turn["turnId"])
    assert (top.trace, top.parent, top.failed) == (TRACE, CALLER, False)
    assert [(span.name, span.parent, span.failed) for span in spans] == [
        (name, top.id, False) for name in ("chat echo", "execute_tool click", "chat echo")
    ]
    assert top.start <= spans[0].start


@pytest.mark.parametrize("env", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}])
async def test_with_tracing_off_nothing_is_imported_or_sent(collector, start_gateway, env):
    env = collector.env(**env, PYTHONPROFILEIMPORTTIME="1", PYTHONPATH="")
    gateway = start_gateway({"auth": {"api_keys": [KEY]}}, env=env)
    await gateway.turn((await gateway.create())["id"], "hello")
    gateway.stop()
    imported = re.findall(r"import time:.*\| +(\S+)", gateway.log)
    assert "turngate.gateway" in imported
    unwanted = ("opentelemetry.sdk", "turngate.sessions.tracing", "turngate.webhooks")
    assert [name for name in imported if name.startswith(unwanted)] == collector.posts == []
    assert ("need OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf" in gateway.log) == ("grpc" in env.values())
