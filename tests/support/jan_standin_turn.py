"""One turn of the Jan stand-in: plays the commands that `jan_standin.py` describes."""

import asyncio
import hashlib
import itertools
import json
import os
import re
import sys
import threading
import uuid

from tests.support.jan_standin_rules import text_of

MIB = 2**20
DEFAULT_PROMPT = "You are the stand-in's own system prompt."
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
USAGE |= {"cached_tokens": None, "cache_write_tokens": None}
_numbers = {kind: itertools.count(1) for kind in ("host", "perm", "call", "sub")}


def write(line):
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def send(**frame):
    write(json.dumps({"jsonrpc": "2.0", **frame}, separators=(",", ":")).encode())


def go_silent():
    """Block the only event loop: nothing is answered again, but signals still work."""
    threading.Event().wait()


class Failure(Exception):
    """Ends the turn with `stopReason: "error"`."""


class Turn:
    def __init__(self, session, content, repeat_call_ids):
        self.id = str(uuid.uuid4())
        self.session = session
        self.input = text_of(content)
        self.repeat_call_ids = repeat_call_ids
        self.steers = []
        self.pending = {}
        self.granted = set()

    def notify(self, method, **params):
        send(method=method, params={"sessionId": self.session["id"], "turnId": self.id, **params})

    def emit(self, tag, **fields):
        self.notify(f"item/{tag}", event={"type": tag, **fields})

    async def play(self):
        """Return the error, or None. History changes only on success, so other endings are forgotten."""
        lines = reversed(self.input.rstrip().split("\n"))
        commands = list(itertools.takewhile(lambda line: line.startswith("!"), lines))[::-1]
        agent = Agent(self, list(self.session["history"]))
        try:
            await agent.play(commands, f"echo: {self.input}")
        except Failure as failure:
            return str(failure)
        system = {"role": "system", "content": self.session.get("systemPrompt") or DEFAULT_PROMPT}
        self.emit("messages_updated", messages=[system, *agent.messages])
        self.emit("done", stop_reason="stop", usage=USAGE)
        self.session["history"] = [*agent.messages, {"role": "assistant", "content": agent.said}]
        return None


class Agent:
    """The top-level agent, or with `name` a child. A method `do_x` is the command `!x`."""

    def __init__(self, turn, messages, name=None):
        self.turn = turn
        self.messages = messages
        self.child = name and {"run_id": f"sub-{name}-{next(_numbers['sub'])}", "name": name}
        self.run = {"run_id": self.child["run_id"]} if name else {}
        self.step = 0
        self.said = ""
        self.heard = []
        self.reads_steers = not name
        self.after_request = None

    def emit(self, tag, **fields):
        if self.child:
            self.turn.emit("subagent", **self.child, event={"type": tag, **fields})
        else:
            self.turn.emit(tag, **fields)

    async def play(self, commands, default):
        self.begin_round()
        for command in commands:
            word, _, rest = command[1:].partition(" ")
            try:
                outcome = getattr(self, f"do_{word.replace('-', '_')}")(rest)
                if outcome is not None:
                    await outcome
            except (AttributeError, ValueError) as error:
                self.do_fail(f"the stand-in cannot play {command!r}: {error}")
        while True:
            if not self.said:
                self.do_say("heard: " + " | ".join(self.heard) if self.heard else default)
            self.emit("turn_usage", usage=USAGE)
            if not (self.reads_steers and self.turn.steers):
                return
            self.messages.append({"role": "assistant", "content": self.said})
            self.heard = []
            self.begin_round()

    def begin_round(self):
        while self.reads_steers and self.turn.steers:
            self.heard.append(self.turn.steers.pop(0))
            self.messages.append({"role": "user", "content": self.heard[-1]})
        self.step, self.said = self.step + 1, ""
        body = json.dumps(self.messages).encode()
        self.emit("step", index=self.step, max=0)
        self.emit(
            "request_provenance",
            **self.run,
            session_id=self.turn.session["id"],
            model=self.turn.session["model"].split("/", 1)[-1],
            request_sha256=hashlib.sha256(body).hexdigest(),
            body_bytes=len(body),
        )

    def token(self, text, **fields):
        self.said += text
        self.emit("token", text=text, **fields)

    def announce(self, wanted):
        """End the round with these (name, args) calls; return (id, name, args) for each."""
        tools = self.turn.session["tools"]
        numbers = itertools.count() if self.turn.repeat_call_ids else _numbers["call"]
        calls = [(f"call_{next(numbers)}", name, args) for name, args in wanted]
        shown = [
            (id, tools[name]["spec"]["name"] if name in tools else name, args) for id, name, args in calls
        ]
        for id, name, args in shown:
            self.emit("tool_call_started", id=id, name=name)
            self.emit("tool_call_args_delta", id=id, delta=json.dumps(args))
        self.emit("turn_usage", usage=USAGE)
        records = []
        for id, name, args in shown:
            self.emit("tool_call", id=id, name=name, args=args)
            records.append(
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            )
        self.messages.append({"role": "assistant", "content": self.said or None, "tool_calls": records})
        self.heard = []
        return calls

    def finish_call(self, id, content, is_error=False, details=None):
        text = text_of(content) or ("(image)" if isinstance(content, list) else "")
        if is_error:
            content = text = f"ERROR: {text}"
        self.heard.append(text)
        self.messages.append({"role": "tool", "tool_call_id": id, "content": content})
        self.emit("tool_result", id=id, content=text, is_error=is_error)
        if details is not None:
            self.emit("tool_details", id=id, details=details)

    def open_request(self, kind):
        request_id = f"{kind}-{next(_numbers[kind])}"
        self.turn.pending[request_id] = answer = asyncio.get_running_loop().create_future()
        return request_id, answer

    async def permitted(self, id, tool_name, **prompt):
        if tool_name in self.turn.granted:
            return True
        request_id, answer = self.open_request("perm")
        self.emit(
            "permission_request",
            request_id=request_id,
            tool_name=tool_name,
            path=None,
            offers_always=True,
            **prompt,
        )
        decision = await answer
        if decision == "allow_always":
            self.turn.granted.add(tool_name)
        if decision == "deny":
            self.finish_call(id, f"tool '{tool_name}' denied by user", True)
        return decision != "deny"

    async def run_call(self, id, name, args):
        tool = self.turn.session["tools"].get(name)
        if tool is None:
            return self.finish_call(id, f"unknown tool '{name}'", True)
        gated = tool["capability"] != "read" and self.turn.session.get("permissions") != "host"
        if gated and not await self.permitted(id, tool["spec"]["name"], capability="run", prompt_kind="mcp"):
            return None
        for key in tool["spec"]["parameters"].get("required", []):
            if key not in args:
                reason = f"/: missing required property '{key}'"
                return self.finish_call(
                    id, f"arguments for host tool '{name}' do not match its schema: {reason}", True
                )
        request_id, answer = self.open_request("host")
        self.turn.emit("tool_request", request_id=request_id, tool_name=name, args=args, **self.run)
        if self.after_request:
            self.after_request("")
        reply = await answer
        return self.finish_call(id, reply["content"], reply.get("isError", False), reply.get("details"))

    async def do_call(self, rest):
        wanted = []
        while rest:
            name, rest = re.match(r"([^{+]*)(.*)", rest).groups()
            args, end = json.JSONDecoder().raw_decode(rest) if rest.startswith("{") else ({}, 0)
            wanted.append((name.strip(), args))
            rest = rest[end:].lstrip(" +")
        calls, tools = self.announce(wanted), self.turn.session["tools"]
        reads = [call for call in calls if tools.get(call[1], {}).get("capability") == "read"]
        for call in calls:
            if call not in reads:
                await self.run_call(*call)
        await asyncio.gather(*(self.run_call(*call) for call in reads))
        self.begin_round()

    async def do_shell(self, command):
        [(id, _, _)] = self.announce([("shell", {"command": command})])
        if await self.permitted(id, "shell", capability="exec", prompt_kind="exec", command=command):
            self.emit("tool_output_delta", id=id, delta=f"ran {command}")
            self.finish_call(id, f"ran {command}")
        self.begin_round()

    async def do_child(self, rest):
        name, _, task = rest.partition(" ")
        [(id, _, _)] = self.announce([("dispatch_subagent", {"subagents": [{"agent": name, "task": task}]})])
        child = Agent(self.turn, [{"role": "user", "content": task}], name)
        self.emit("subagent_start", **child.child, task=task)
        self.finish_call(id, f"dispatched {name}")
        self.emit("parked")
        await child.play([task] if task.startswith("!") else [], f"echo: {task}")
        self.emit("subagent_end", **child.child)
        self.messages.append({"role": "user", "content": f"<SYSTEM>{name} finished: {child.said}</SYSTEM>"})
        self.heard = [child.said]
        self.begin_round()

    def do_say(self, text):
        for word in re.findall(r"\s*\S+|\s+", text):
            self.token(word)

    async def do_tokens(self, rest):
        count, _, size = rest.partition(" ")
        for number in range(int(count)):
            self.token(f"{number} ".rjust(int(size or 8), "."))
            await asyncio.sleep(0)

    async def do_wait(self, path):
        while not (os.path.exists(path) if path else self.turn.steers):
            await asyncio.sleep(0.01)

    async def do_drop_steer(self, path):
        self.reads_steers = False
        await self.do_wait(path)

    async def do_hang(self, _):
        await asyncio.Event().wait()

    def do_fail(self, message):
        message = message or "the provider failed"
        self.emit("error", code="error", message=message)
        raise Failure(message)

    def do_overload(self, _):
        raise Failure("RPC output queue overloaded")

    def do_event(self, rest):
        event = json.loads(rest)
        self.emit(event.pop("type"), **event)

    def do_big(self, size):
        self.token("x" * int(size or 5 * MIB))

    def do_huge(self, _):
        self.do_big(17 * MIB)

    def do_noise(self, _):
        for line in (b"warning: this is not JSON", b"", b'{"jsonrpc":"2.0","method":', b"[1]", b"\xff\xfe"):
            write(line)

    def do_stderr(self, size):
        sys.stderr.write(("e" * 1023 + "\n") * (int(size or 5 * MIB) // 1024) + "the last line of stderr\n")
        sys.stderr.flush()

    def do_surrogate(self, _):
        self.token("cut \ud83d emoji")

    def do_unknown(self, _):
        self.emit("hologram", shape="cube")
        self.token("known ", novelty=1)
        send(method="server/novelty", params={})

    def do_exit(self, code):
        print("the stand-in was told to exit", file=sys.stderr, flush=True)
        os._exit(int(code or 3))

    def do_silent(self, _):
        go_silent()

    async def do_call_exit(self, rest):
        self.after_request = self.do_exit
        await self.do_call(rest)

    async def do_call_silent(self, rest):
        self.after_request = self.do_silent
        await self.do_call(rest)
