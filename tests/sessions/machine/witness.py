"""The guarantees, judged only by what clients and the model are told.

Each call that the model makes has its own number in `args.n`, whatever ids it is given on the way.
"""

from tests.support.provider_rules import faults
from turngate.protocol.jsonio import decode, encode


class Witness:
    def __init__(self):
        self.seq = 0
        self.turns = []
        """Those accepted that have not ended."""
        self.started = []
        """The turns of the conversation."""
        self.inputs = {}
        self.requests = {}
        """Every request so far, by id."""
        self.open = []
        self._asked = set()
        self._ended = set()
        self._dropped = set()
        self._runners = {}
        self._approved = set()
        self._edits = {}
        self._answers = {}
        self._steers = {}
        self._read = set()
        self._round_has_text = False
        self._announced = set()
        self._checked = []
        """The last history that was checked. Most of the next one is the same, and is not parsed again."""
        self._said, self._results = [], []

    def publish(self, frames):
        for frame in frames:
            method, params = frame["method"], frame["params"]
            self.seq += 1
            assert params["seq"] == self.seq, "seq has a gap"
            assert params.get("turnId") not in self._ended, "a turn goes on after its ending"
            if method == "turn/accepted":
                self.turns.append(params["turnId"])
                self.inputs[params["turnId"]] = params["input"]
            elif method == "turn/started":
                assert params["turnId"] == self.turns[0], "a turn starts out of order"
                self.started.append(params["turnId"])
            elif method == "session/truncated":
                while params["beforeTurnId"] in self.started:
                    self._dropped.add(self.inputs[self.started.pop()])
            elif method == "turn/steered":
                self._steers[params["input"]] = params["turnId"]
            elif method == "item/step":
                self._round_has_text = False
            elif method == "item/token":
                assert not self._round_has_text, "a word is repeated"
                self._round_has_text = True
            elif method == "item/tool_call":
                assert self._round_has_text, "a word is dropped"
                assert params["event"]["args"]["n"] not in self._announced, "a call is shown twice"
                self._announced.add(params["event"]["args"]["n"])
            elif method == "turn/completed":
                self._completed(params)
            elif method in ("item/tool_request", "item/permission_request"):
                self._requested(params["event"] | {"turnId": params["turnId"]})
            elif method == "request/resolved":
                self._resolved(params)

    def granted(self, request_id, key):
        """A claim has been acknowledged, so its client runs the tool."""
        request = self.requests[request_id]
        if request["tool_name"] != "look":
            self.ran(request["args"]["n"], key)

    def ran(self, number, by=None):
        by = by or object()
        assert self._runners.setdefault(number, by) == by, "a call is run twice"

    def model_reads(self, history):
        self.check_history(history)
        self._read.update(self._said)

    def check_history(self, history):
        if history[: len(self._checked)] != self._checked:
            self._checked, self._said, self._results = [], [], []
        self._add_messages(history[len(self._checked) :])
        assert len(self._said) == len(set(self._said)), "the model is told an input or a steer twice"
        assert self._dropped.isdisjoint(self._said), "the model is told a dropped input"
        for number, result in self._results:
            self._check_result(number, result)

    def check_edits(self, history):
        """A stored history has each call as it was last edited."""
        for call in (call for message in history for call in message.get("tool_calls", ())):
            args = decode(call["function"]["arguments"])
            assert args == self._edits.get(args["n"], args), "the history has an unedited call"

    def check_settled(self):
        assert not self.turns, "a turn has no ending"

    def _add_messages(self, messages):
        broken_rules = list(faults("/v1/chat/completions", {"messages": messages}))
        assert not broken_rules, "a call does not have one result"
        self._checked += messages
        self._said += [message["content"] for message in messages if message["role"] == "user"]
        numbers = {}
        for message in messages:
            for call in message.get("tool_calls", ()):
                if call["function"]["name"] not in ("delegate", "shell"):
                    numbers[call["id"]] = decode(call["function"]["arguments"])["n"]
            if number := numbers.pop(message.get("tool_call_id"), None):
                self._results.append((number, message["content"]))

    def _check_result(self, number, result):
        if number in self._runners:
            assert not result.endswith(("was run", "was run.")), "the model is told that a call did not run"
        if number in self._answers:
            if number in self._edits:
                note, _, result = result.partition("\n")
                assert encode(self._edits[number]).decode() in note, "the model is not told of an edit"
            assert result == self._answers[number], "a stored answer does not reach the model"

    def _completed(self, params):
        turn_id = params["turnId"]
        self.turns.remove(turn_id)
        self._ended.add(turn_id)
        left = [request for request in self.open if self.requests[request]["turnId"] == turn_id]
        assert not left, "a request has no resolution"
        if params["stopReason"] == "completed":
            steers = {text for text, of in self._steers.items() if of == turn_id}
            assert steers <= self._read, "a steer is dropped"

    def _requested(self, request):
        if request["type"] == "tool_request" and request["tool_name"] == "pay":
            assert self._approved & {"pay", request["args"]["n"]}, "a call runs without its approval"
        number = request["args"]["n"]
        assert request["args"] == self._edits.get(number, {"n": number}), "an unedited call is offered"
        assert number in self._announced, "a call is missing from the transcript"
        assert (request["type"], number) not in self._asked, "a call is offered twice"
        self._asked.add((request["type"], number))
        self.requests[request["request_id"]] = request
        self.open.append(request["request_id"])

    def _resolved(self, params):
        assert params["requestId"] in self.open, "a request is resolved twice"
        self.open.remove(params["requestId"])
        request, answer = self.requests[params["requestId"]], params.get("answer", {})
        number = request["args"]["n"]
        if "content" in answer:
            self._answers[number] = answer["content"]
        elif answer.get("decision", "deny") != "deny":
            self._approved.add(number)
            if "args" in answer:
                self._edits[number] = answer["args"]
            if answer["decision"] == "allow_always":
                self._approved.add(request["tool_name"])
        elif request["type"] == "tool_request" and number in self._runners:
            assert params["outcome"] == "unknown", "a call that may have run is not resolved as unknown"
