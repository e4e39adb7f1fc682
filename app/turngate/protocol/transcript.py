"""The conversation, folded from the frames of the log."""

from typing import Any

from turngate.protocol.content import Content, Message
from turngate.protocol.jsonio import JsonObject, encode

NOT_RUN = "ERROR: the turn ended before this tool call was run."
MAY_HAVE_RUN = (
    "The outcome of this tool call is unknown: a client took it and gave no result. "
    "It may have run. Do not repeat it without checking."
)


def message_id(first_seq: int, index: int) -> str:
    """A message is named by its place: where its turn begins in the log, and its index in that turn."""
    return f"m{first_seq}.{index}"


def message_place(name: str) -> tuple[int, int] | None:
    first_seq, _, index = name.removeprefix("m").partition(".")
    if all(part.isascii() and part.isdigit() and len(part) < 16 for part in (first_seq, index)):
        return int(first_seq), int(index)
    return None


def for_model(content: Content, is_error: bool) -> Content:
    """A tool's answer as a model is told it."""
    if not is_error:
        return content
    if isinstance(content, str):
        return f"ERROR: {content}"
    return [{"type": "text", "text": "ERROR:"}, *content]


class TurnFold:
    """One turn's messages. Feed it the turn's `turn/accepted` frame, then its part of the log.

    The result is valid chat history at every ending: each call is followed by exactly one result.
    """

    def __init__(self, turn_id: str, first_seq: int) -> None:
        self._turn_id = turn_id
        self._first_seq = first_seq
        self._at = ""
        self._messages: list[Message] = []
        self._deltas: list[tuple[int, str, str]] = []
        self._calls: list[JsonObject] = []
        self._unanswered: list[str] = []
        self._requested: dict[str, str] = {}
        self._answers: dict[str, JsonObject] = {}
        self._steers: list[Message] = []

    def feed(self, frame: JsonObject) -> None:
        method, params = frame["method"], frame["params"]
        if params.get("turnId") != self._turn_id:
            return
        self._at = params.get("at", self._at)
        if method in ("item/token", "item/reasoning"):
            if isinstance(text := params["event"].get("text"), str):
                self._deltas.append((params["seq"], method, text))
        elif method.startswith("item/"):
            self._item(method.removeprefix("item/"), params["event"])
        elif method == "turn/accepted" and not self._messages:
            self._messages.append(self._message("user", params["input"]))
        elif method == "turn/steered":
            self._steers.append(self._message("user", params["input"]))
        elif method == "turn/rewound":
            self._deltas = [delta for delta in self._deltas if delta[0] <= params["afterSeq"]]
        elif method == "request/resolved":
            self._resolved(params)
        elif method == "turn/completed":
            self._end_round()
            if params["stopReason"] != "completed":
                self._messages[-1].update(stopReason=params["stopReason"], error=params["error"])

    def messages(self) -> list[Message]:
        """The turn so far. An answer that is still streaming is marked `partial`."""
        streaming = [{**answer, "partial": True}] if (answer := self._answer()) else []
        found = [*self._messages, *streaming, *self._steers]
        return [{"id": message_id(self._first_seq, i), **message} for i, message in enumerate(found)]

    def text(self) -> str:
        """What the model said, with a blank line between its messages."""
        said = (message["content"] for message in self.messages() if message["role"] == "assistant")
        return "\n\n".join(filter(None, said))

    def _item(self, tag: str, event: JsonObject) -> None:
        call_id = str(event.get("id"))
        if tag == "step":
            self._end_round()
        elif tag == "tool_call":
            function = {"name": event.get("name"), "arguments": encode(event.get("args") or {}).decode()}
            self._calls.append({"id": call_id, "type": "function", "function": function})
        elif tag == "tool_request":
            self._end_answer()
            if not event.get("run_id"):
                self._requested[event["request_id"]] = event["call_id"]
        elif tag == "tool_result":
            self._end_answer()
            # The event has text alone; the answer that it came from may have images.
            parts = self._answers.get(call_id, {}).get("content")
            content = parts if isinstance(parts, list) else str(event.get("content", ""))
            self._result(call_id, content, bool(event.get("is_error")))
        elif tag == "tool_details" and self._messages[-1].get("tool_call_id") == call_id:
            self._messages[-1]["details"] = event.get("details")

    def _resolved(self, params: JsonObject) -> None:
        call_id = self._requested.pop(params["requestId"], None)
        if call_id is not None and params["outcome"] == "answered":
            self._answers[call_id] = params["answer"]
        elif call_id is not None and params["outcome"] == "unknown":
            self._answers[call_id] = {"content": MAY_HAVE_RUN, "isError": True}

    def _result(self, call_id: str, content: Content, is_error: bool) -> None:
        if call_id in self._unanswered:
            self._unanswered.remove(call_id)
            self._messages.append(self._message("tool", content, tool_call_id=call_id, isError=is_error))

    def _answer(self) -> Message | None:
        if not self._deltas and not self._calls:
            return None
        text = "".join(text for _, method, text in self._deltas if method == "item/token")
        reasoning = "".join(text for _, method, text in self._deltas if method == "item/reasoning")
        extras = {"reasoning_content": reasoning, "tool_calls": self._calls}
        content = text or (None if self._calls else "")
        return self._message("assistant", content, **{key: value for key, value in extras.items() if value})

    def _end_answer(self) -> None:
        if answer := self._answer():
            self._messages.append(answer)
            self._unanswered += [call["id"] for call in self._calls]
            self._deltas, self._calls = [], []

    def _end_round(self) -> None:
        self._end_answer()
        for call_id in list(self._unanswered):
            if answer := self._answers.get(call_id):
                self._result(call_id, for_model(answer["content"], answer["isError"]), answer["isError"])
            else:
                self._result(call_id, NOT_RUN, True)
        self._messages += self._steers
        self._answers, self._steers = {}, []

    def _message(self, role: str, content: Content | None, **more: Any) -> Message:
        return {"role": role, "content": content, **more, "turnId": self._turn_id, "createdAt": self._at}
