"""An ACP agent with no profile, built on the official package. It is run as a program.

It asks the chat-completions model at `API_BASE`, offers it the session's MCP tools and a real `sh`, and keeps
each conversation in its home. Like Codex, it reports a failed model request as text, and ends the turn well.
The model also has `act`, whose `update` is sent to the client as it is, and whose `do` is `exit` or `ignore`.
With `FORGETFUL` set it cannot load a session. With `GEMINI` set it asks at the path of Gemini's API.
"""

import asyncio
import itertools
import json
import os
import uuid
from pathlib import Path

import acp
import aiohttp
from acp import schema

OWN_TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("sh", "act")]
OPTIONS = [
    schema.PermissionOption(option_id=f"id-{kind}", name=kind, kind=kind)
    for kind in ("allow_always", "reject_once", "allow_once")
]


class Agent:
    def on_connect(self, client):
        self.client, self.numbers, self.ignores_cancel = client, itertools.count(), False

    async def initialize(self, protocol_version, **_):
        self.http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout())
        can = schema.AgentCapabilities(
            load_session="FORGETFUL" not in os.environ,
            mcp_capabilities=schema.McpCapabilities(http=True),
            prompt_capabilities=schema.PromptCapabilities(image=True),
        )
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=can)

    async def new_session(self, cwd, mcp_servers, **_):
        await self.open(uuid.uuid4().hex, cwd, mcp_servers)
        self.messages = []
        self.remember()
        return schema.NewSessionResponse(session_id=self.id)

    async def load_session(self, cwd, session_id, mcp_servers, **_):
        await self.open(session_id, cwd, mcp_servers)
        self.messages = json.loads(self.file.read_text())
        await self.say("a replay")
        return schema.LoadSessionResponse()

    async def open(self, session_id, cwd, servers):
        self.id, self.cwd, (self.server,), self.file = session_id, cwd, servers, Path.home() / session_id
        await self.mcp("initialize", {"protocolVersion": "2025-06-18"})
        listed = (await self.mcp("tools/list", {}))["tools"]
        self.tools = OWN_TOOLS + [tool | {"name": f"host_{tool['name']}"} for tool in listed]

    async def prompt(self, session_id, prompt, **_):
        parts = [
            {"type": "text", "text": block.text}
            if block.type == "text"
            else {"type": "image_url", "image_url": {"url": f"data:{block.mime_type};base64,{block.data}"}}
            for block in prompt
        ]
        self.remember({"role": "user", "content": parts})
        self.work = asyncio.create_task(self.loop())
        await asyncio.wait([self.work])
        return schema.PromptResponse(stop_reason="cancelled" if self.work.cancelled() else self.work.result())

    async def cancel(self, **_):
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
        async with self.http.post(url, json=body, headers={"Authorization": f"Bearer {key}"}) as response:
            if response.status != 200:
                await self.say(await response.text())
            async for event in events(response):
                delta = next(iter(event.get("choices") or ()), {}).get("delta", {})
                if delta.get("content"):
                    text += delta["content"]
                    await self.say(delta["content"])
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
        await self.send(sessionUpdate="tool_call", toolCallId=call["id"], title=title, kind=kind)
        asked = schema.ToolCallUpdate(tool_call_id=call["id"], raw_input=args)
        outcome = (
            await self.client.request_permission(session_id=self.id, tool_call=asked, options=OPTIONS)
        ).outcome
        if getattr(outcome, "option_id", None) != "id-allow_once":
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
        await self.send(sessionUpdate="tool_call_update", toolCallId=call["id"], status=status, content=shown)
        return result

    async def act(self, update=None, do=None):
        if do == "exit":
            os._exit(3)
        self.ignores_cancel = do == "ignore"
        if update:
            await self.send(**update)
        return "done"

    async def mcp(self, method, params):
        headers = {header.name: header.value for header in self.server.headers}
        message = {"jsonrpc": "2.0", "id": next(self.numbers), "method": method, "params": params}
        async with self.http.post(self.server.url, json=message, headers=headers) as response:
            if response.content_type == "application/json":
                return (await response.json())["result"]
            return [event async for event in events(response)][-1]["result"]

    def say(self, text):
        return self.send(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})

    def send(self, **update):
        checked = schema.SessionNotification.model_validate({"sessionId": self.id, "update": update})
        return self.client.session_update(session_id=self.id, update=checked.update)

    def remember(self, *messages):
        self.messages += messages
        self.file.write_text(json.dumps(self.messages))


async def events(response):
    async for line in response.content:
        if line.startswith(b"data: {"):
            yield json.loads(line[6:])


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
