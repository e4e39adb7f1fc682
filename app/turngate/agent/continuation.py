"""An answer that was cut, while a hosted agent's model carries it on.

Only that one model request has the note. The framework then gets the whole answer in place of the rest, so
its checks of an answer and its history are as they would have been without the cut.
"""

from collections.abc import Sequence

from turngate.protocol.conversation.messages import AssistantMessage, Message, UserMessage
from turngate.protocol.conversation.parts import TextPart
from turngate.runtime.providers.continuation import OverlapTrimmer, continue_instruction


class Continuation:
    def __init__(self, sent: str) -> None:
        self.sent = sent
        self.messages: list[Message] = []
        """What to add to the request. Providers refuse an answer of only white space."""
        if not sent.isspace():
            # The note has no `<SYSTEM>` tags, which Pydantic AI would point out to the model as forged.
            self.messages = [AssistantMessage([TextPart(sent)]), UserMessage(continue_instruction(sent))]
        self.streamed = False
        self.begun = False
        """Whether the model has given any of the rest. A request after that is for a new answer."""
        self._trimmer = self._new_trimmer()

    def add(self, delta: str) -> str:
        """What is new in a streamed piece. Text that may be a repetition is held until that is clear."""
        self.streamed = self.begun = True
        return self._trimmer.add(delta)

    def flush(self) -> str:
        return self._trimmer.flush() if self.streamed else ""

    def whole(self, texts: Sequence[str]) -> list[str]:
        """The whole answer's text parts, given those of the rest. There is one for each, and at least one."""
        self.begun, trimmer = True, self._new_trimmer()
        parts = [trimmer.add(text) for text in texts or [""]]
        parts[0] = self.sent + parts[0]
        parts[-1] += trimmer.flush()
        return parts

    def _new_trimmer(self) -> OverlapTrimmer:
        return OverlapTrimmer(self.sent, prefilled=not self.messages)
