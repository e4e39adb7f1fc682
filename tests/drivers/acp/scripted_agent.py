"""An ACP agent with no profile. It uses only the standard library, so it starts quickly.

It asks the chat-completions model at `API_BASE`, offers it the session's MCP tools and a real `sh`, and keeps
each conversation in its home. Like Codex, it reports a failed model request as text, and ends the turn well.
The model also has `act`, whose `update` is sent to the client as it is, and whose `do` is `exit` or `ignore`.
With `FORGETFUL` set it cannot load a session. With `GEMINI` set it asks at the path of Gemini's API.
"""

import asyncio
import contextlib
import itertools
import json
import os
import sys
import uuid
from pathlib import Path
from urllib.parse import urlsplit

OWN_TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("sh", "act")]
OPTIONS = [
    {"optionId": f"id-{kind}", "name": kind, "kind": kind}
    for kind in ("allow_always", "reject_once", "allow_once")
]


class Agent:
    async def serve(self):
        self.numbers, self.asked, self.ignores_cancel, tasks = itertools.count(), {}, False, []
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            if "method" in (message := json.loads(line)):
                tasks.append(asyncio.create_task(self.answer(message)))
            else:
                self.asked.pop(message["id"]).put_nowait(message["result"])
        os._exit(0)

    async def answer(self, message):
        try:
            reply = {
                "result": await getattr(self, message["method"].replace("/", "_"))(message.get("params"))
            }
        except Exception as error:
            reply = {"error": {"code": -32603, "message": repr(error)}}
        if "id" in message:
            write(id=message["id"], **reply)

    async def initialize(self, params):
        can = {
            "loadSession": "FORGETFUL" not in os.environ,
            "mcpCapabilities": {"http": True},
            "promptCapabilities": {"image": True},
        }
        return {"protocolVersion": params["protocolVersion"], "agentCapabilities": can}

    async def session_new(self, params):
        await self.open(uuid.uuid4().hex, params["cwd"], params["mcpServers"])
        self.messages = []
        self.remember()
        return {"sessionId": self.id}

    async def session_load(self, params):
        await self.open(params["sessionId"], params["cwd"], params["mcpServers"])
        self.messages = json.loads(self.file.read_text())
        self.say("a replay")
        return {}

    async def open(self, session_id, cwd, servers):
        self.id, self.cwd, (self.server,), self.file = session_id, cwd, servers, Path.home() / session_id
        await self.mcp("initialize", {"protocolVersion": "2025-06-18"})
        listed = (await self.mcp("tools/list", {}))["tools"]
        self.tools = OWN_TOOLS + [tool | {"name": f"host_{tool['name']}"} for tool in listed]

    async def session_prompt(self, params):
        parts = [
            {"type": "text", "text": block["text"]}
            if block["type"] == "text"
            else {
                "type": "image_url",
                "image_url": {"url": f"data:{block['mimeType']};base64,{block['data']}"},
            }
            for block in params["prompt"]
        ]
        self.remember({"role": "user", "content": parts})
        self.work = asyncio.create_task(self.loop())
        await asyncio.wait([self.work])
        return {"stopReason": "cancelled" if self.work.cancelled() else self.work.result()}

    async def session_cancel(self, params):
        if not self.ignores_cancel:
            self.work.cancel()

    async def loop(self):
        while True:
            text, calls = await self.ask_model()
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": await self.run(call)}
                for call in calls
            ]
            if text or calls:
                self.remember({"role": "assistant", "content": text, "tool_calls": calls}, *results)
            if not calls:
                return "end_turn"

    async def ask_model(self):
        tools = [
            {"type": "function", "function": {"name": it["name"], "parameters": it["inputSchema"]}}
            for it in self.tools
        ]
        body = {"model": os.environ["MODEL"], "messages": self.messages, "tools": tools, "stream": True}
        body["stream_options"] = {"include_usage": True}
        url, key = os.environ["API_BASE"] + "/chat/completions", os.environ["API_KEY"]
        if "GEMINI" in os.environ:
            url = os.environ["API_BASE"] + "/v1beta/models/any:streamGenerateContent?alt=sse"
        text, calls = "", []
        async with post(url, body, {"Authorization": f"Bearer {key}"}) as (head, response):
            if head.split()[1] != b"200":
                self.say((await response.read()).decode())
            async for event in events(response):
                delta = next(iter(event.get("choices") or ()), {}).get("delta", {})
                if delta.get("content"):
                    text += delta["content"]
                    self.say(delta["content"])
                for piece in delta.get("tool_calls") or ():
                    if piece.get("id"):
                        function = {"name": piece["function"]["name"], "arguments": ""}
                        calls.append({"id": piece["id"], "type": "function", "function": function})
                    calls[-1]["function"]["arguments"] += piece["function"].get("arguments", "")
        return text, calls

    async def run(self, call):
        name, args = call["function"]["name"], json.loads(call["function"]["arguments"])
        if name == "act":
            return await self.act(**args)
        title, kind = (args["command"], "execute") if name == "sh" else (name, "other")
        self.send(sessionUpdate="tool_call", toolCallId=call["id"], title=title, kind=kind)
        asked = {
            "sessionId": self.id,
            "toolCall": {"toolCallId": call["id"], "rawInput": args},
            "options": OPTIONS,
        }
        decision = self.asked[number := next(self.numbers)] = asyncio.Queue()
        write(id=number, method="session/request_permission", params=asked)
        if (await decision.get())["outcome"] != {"outcome": "selected", "optionId": "id-allow_once"}:
            result, failed = "rejected", True
        elif name == "sh":
            pipes = {
                "stdin": asyncio.subprocess.DEVNULL,
                "stdout": asyncio.subprocess.PIPE,
                "stderr": asyncio.subprocess.STDOUT,
            }
            shell = await asyncio.create_subprocess_shell(args["command"], cwd=self.cwd, **pipes)
            result, failed = (await shell.communicate())[0].decode(errors="replace"), shell.returncode != 0
        else:
            answer = await self.mcp("tools/call", {"name": name.removeprefix("host_"), "arguments": args})
            result, failed = (
                " ".join(it.get("text", "(image)") for it in answer["content"]),
                answer["isError"],
            )
        status, shown = (
            "failed" if failed else "completed",
            [{"type": "content", "content": {"type": "text", "text": result}}],
        )
        self.send(sessionUpdate="tool_call_update", toolCallId=call["id"], status=status, content=shown)
        return result

    async def act(self, update=None, do=None):
        if do == "exit":
            os._exit(3)
        self.ignores_cancel = do == "ignore"
        if update:
            self.send(**update)
        return "done"

    async def mcp(self, method, params):
        headers = {header["name"]: header["value"] for header in self.server["headers"]}
        message = {"jsonrpc": "2.0", "id": next(self.numbers), "method": method, "params": params}
        async with post(self.server["url"], message, headers) as (head, response):
            if b"application/json" in head:
                return json.loads(await response.read())["result"]
            return [event async for event in events(response)][-1]["result"]

    def say(self, text):
        self.send(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})

    def send(self, **update):
        write(method="session/update", params={"sessionId": self.id, "update": update})

    def remember(self, *messages):
        self.messages += messages
        self.file.write_text(json.dumps(self.messages))


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


@contextlib.asynccontextmanager
async def post(url, body, headers):
    """The response's head, and a reader of its body. In HTTP/1.0 that ends with the connection."""
    target, data = urlsplit(url), json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "Content-Length": len(data), **headers}
    lines = [
        f"POST {url.partition(target.netloc)[2]} HTTP/1.0",
        *(f"{name}: {it}" for name, it in headers.items()),
    ]
    reader, writer = await asyncio.open_connection(target.hostname, target.port, limit=2**24)
    with contextlib.closing(writer):
        writer.write("\r\n".join([*lines, "", ""]).encode() + data)
        yield await reader.readuntil(b"\r\n\r\n"), reader


async def events(response):
    async for line in response:
        if line.startswith(b"data: {"):
            yield json.loads(line[6:])


if __name__ == "__main__":
    asyncio.run(Agent().serve())
