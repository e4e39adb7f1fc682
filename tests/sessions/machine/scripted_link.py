"""A runtime and its driver with no process, which move only when told to.

Commands wait in one queue and reports in another, as in a pair of pipes, so a test decides what crosses what.
Like the built-in runtime, it runs a round's calls one at a time, and then its reads side by side.
"""

import itertools
from collections import deque

from turngate.drivers.base import RuntimeSession
from turngate.protocol.jsonio import decode, encode

NOT_RUN = "ERROR: the turn ended before this call was run"
UNANSWERED = "ERROR: the turn ended before this call was answered; it may or may not have run"
WORDS = "words "
READ, OWN, DELEGATE = "look", "shell", "delegate"
"""A host tool that only reads, one of the runtime's that asks leave, and one that starts a subagent."""


class ScriptedLink(RuntimeSession):
    """`model(history)` gives a round's calls as (call id, tool, number); `ran(number)` hears of own tools."""

    def __init__(self, capabilities, history, model, ran):
        self.capabilities = capabilities
        self._history = list(history)
        self._model = model
        self._ran = ran
        self._ids = itertools.count(1)
        self._commands = deque()
        self._reports = deque()
        self._sink = None

    async def set_model(self, model): ...
    async def set_tools(self, tools): ...
    async def reset(self): ...
    async def close(self): ...

    def start_turn(self, content, sink, options):
        self._begin(sink, [{"role": "user", "content": content}], [])

    def continue_turn(self, step, sink, options):
        assert self.capabilities.continue_turns
        at = max(index for index, message in enumerate(self._history) if message["role"] != "tool")
        last, cut = self._history[at], options.cut
        answered = {message.get("tool_call_id") for message in self._history[at:]}
        self._begin(sink, [], [call for call in last.get("tool_calls", ()) if call["id"] not in answered])
        if cut and cut.text is not None:
            assert not self._calls, "an answer is continued while calls have no result"
            self._reply = self._model(self._history)
            if rest := WORDS.removeprefix(cut.text):
                self._emit("token", text=rest)
        elif last["role"] == "assistant" and "tool_calls" not in last:
            assert cut, "there is nothing to continue"
            self._ending = "completed"
        elif cut:
            self._announce(call for call in self._calls if call["id"] in cut.unannounced)

    def steer(self, text):
        self._commands.append(lambda: self._unread.append({"role": "user", "content": text}))

    def interrupt(self):
        self._commands.append(lambda: self._unwind("interrupted"))

    def respond_tool(self, request_id, answer):
        content = f"ERROR: {answer.content}" if answer.is_error else answer.content
        self._commands.append(lambda: self._answered(request_id, content))

    def respond_permission(self, request_id, decision, reason=None):
        self._commands.append(lambda: self._decided(request_id, decision))

    def move(self):
        """Do the one next thing: hand over a report, read the commands, or work."""
        if self._sink is None:
            return
        if self._reports:
            method, *arguments = self._reports.popleft()
            getattr(self._sink, method)(*arguments)
        elif self._commands:
            while self._commands:
                self._commands.popleft()()
        elif self._ending:
            self._end()
        else:
            self._work()

    def fail(self):
        """The model call under way, if there is one, fails."""
        if self._sink and self._reply is not None:
            self._unwind("error")

    def die(self):
        if self._sink:
            self._sink.lost("it was killed")

    def _begin(self, sink, unread, calls):
        assert self._sink is None, "a turn is already running"
        self._commands.clear()
        self._sink, self._unread, self._calls = sink, unread, calls
        self._kept = [*self._history, *unread]
        self._asked, self._subagents = {}, {}
        self._ending = self._reply = None

    def _work(self):
        if self._reply is not None:
            self._finish_reply()
        elif self._calls:
            if not self._asked:
                for call in [c for c in self._calls if c["function"]["name"] != READ][:1] or self._calls:
                    self._ask(call)
        else:
            self._read()
            self._emit("step", index=1, max=0)
            self._reply = self._model(self._history)
            self._emit("token", text=WORDS)

    def _finish_reply(self):
        if not self._reply and self._subagents:
            return
        self._calls = [
            {"id": id, "type": "function", "function": {"name": tool, "arguments": encode({"n": n}).decode()}}
            for id, tool, n in self._reply
        ]
        calls, self._reply = {"tool_calls": list(self._calls)} if self._calls else {}, None
        self._record({"role": "assistant", "content": WORDS, **calls})
        self._announce(self._calls)
        if not self._calls:
            self._ending = "completed"

    def _announce(self, calls):
        for call in calls:
            function = call["function"]
            self._emit("tool_call", id=call["id"], name=function["name"], args=decode(function["arguments"]))

    def _ask(self, call):
        request_id, tool = f"host-{next(self._ids)}", call["function"]["name"]
        fields = {
            "request_id": request_id,
            "call_id": call["id"],
            "args": decode(call["function"]["arguments"]),
        }
        if tool == DELEGATE:
            self._subagents[request_id] = run_id = f"run-{fields['args']['n']}"
            self._emit("subagent_start", run_id=run_id, name=run_id, task="")
            self._result(call, "started")
            self._emit("tool_request", **fields, tool_name="click", run_id=run_id)
        else:
            self._asked[request_id] = call
            self._emit("permission_request" if tool == OWN else "tool_request", **fields, tool_name=tool)

    def _answered(self, request_id, content):
        if run_id := self._subagents.pop(request_id, None):
            self._emit("subagent_end", run_id=run_id)
        elif call := self._asked.pop(request_id, None):
            self._result(call, content)

    def _decided(self, request_id, decision):
        if decision != "deny" and request_id in self._asked:
            self._ran(decode(self._asked[request_id]["function"]["arguments"])["n"])
        self._answered(request_id, decision)

    def _result(self, call, content):
        self._calls = [other for other in self._calls if other is not call]
        self._record({"role": "tool", "tool_call_id": call["id"], "content": content})
        self._emit("tool_result", id=call["id"], content=content)

    def _unwind(self, ending):
        if self._ending:
            self._ending = "interrupted" if self._unread and self._ending == "completed" else self._ending
            return
        for request_id in (*self._asked, *self._subagents):
            self._emit("tool_request_cancelled", request_id=request_id, reason="interrupted")
        for call in self._calls:
            self._result(call, UNANSWERED if call in self._asked.values() else NOT_RUN)
        self._asked, self._subagents, self._reply, self._ending = {}, {}, None, ending
        self._read()
        if not self.capabilities.history:
            self._history = list(self._kept)

    def _end(self):
        if self._unread and self._ending == "completed":
            self._ending = None
        elif self._unread:
            self._read()
        else:
            sink, self._sink = self._sink, None
            sink.ended(self._ending)

    def _read(self):
        while self._unread:
            self._record(self._unread.pop(0))

    def _record(self, message):
        self._history.append(message)
        if self.capabilities.history:
            self._reports.append(("history", [message], False))

    def _emit(self, tag, **fields):
        self._reports.append(("event", tag, encode({"type": tag, **fields})))
