"""Our messages as the items of the OpenAI Agents SDK, and an answer that was cut as one whole answer."""

from typing import Any

from turngate.agent.continuation import Continuation
from turngate.protocol.conversation.messages import AssistantMessage, Message, ToolMessage
from turngate.protocol.jsonio import JsonObject
from turngate.runtime.providers.apis.responses import input_content


def from_chat(message: Message) -> list[JsonObject]:
    if isinstance(message, AssistantMessage):
        said = [{"role": "assistant", "content": message.content}] if message.content else []
        return said + [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ]
    content = input_content(message.content)
    if isinstance(message, ToolMessage):
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": content}]
    return [{"role": "user", "content": content}]


class CutAnswer:
    """The SDK has no hook that replaces a model's answer, so the answer's text is changed in place."""

    def __init__(self) -> None:
        self.continuation: Continuation | None = None
        """Set while the model is asked to carry on."""
        self._before_call: dict[str, str] = {}
        """The text that was sent, by the id of its first call, if the rest had no text to hold it."""

    def request_items(self) -> list[Any]:
        added = self.continuation.messages if self.continuation else []
        return [item for message in added for item in from_chat(message)]

    def join(self, output: list[Any]) -> None:
        """Make the rest of an answer the whole answer."""
        if not (cut := self.continuation):
            return
        content = (part for item in output if item.type == "message" for part in item.content)
        parts = [part for part in content if part.type == "output_text"]
        for part, text in zip(parts, cut.whole([part.text for part in parts]), strict=False):
            part.text = text
        calls = [item.call_id for item in output if item.type == "function_call"]
        if calls and not parts:
            self._before_call[calls[0]] = cut.sent

    def with_sent_text(self, items: list[Any]) -> list[Any]:
        whole: list[Any] = []
        for item in items:
            if item.get("type") == "function_call" and (text := self._before_call.get(item["call_id"])):
                # Only in this form is it one message with its calls on chat completions.
                part: JsonObject = {"type": "output_text", "text": text, "annotations": []}
                said = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
                place = len(whole)
                while place and whole[place - 1].get("type") == "reasoning":  # It must stay by its call.
                    place -= 1
                if said not in whole[place - 1 : place]:
                    whole.insert(place, said)
            whole.append(item)
        return whole
