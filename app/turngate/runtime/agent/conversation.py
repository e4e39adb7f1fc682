"""One agent's history during one turn."""

from collections.abc import Callable, Iterable, Sequence

from turngate.protocol.conversation.messages import (
    CONTEXT,
    WITHHELD,
    AssistantMessage,
    Message,
    ToolMessage,
    UserMessage,
    field_of,
    replace_arguments,
)
from turngate.protocol.conversation.parts import Content, as_parts
from turngate.protocol.jsonio import JsonObject, encode
from turngate.runtime.agent import model_view
from turngate.runtime.agent.history import is_note, note
from turngate.runtime.agent.model_view import REFUSED, Withheld, with_field
from turngate.runtime.providers.sanitize import sanitize

HistoryListener = Callable[[list[Message], bool], None]
"""Is given the messages that were appended to the history or, if the flag is true, that replaced it."""

_TRY_AGAIN = "The turn failed here, and the user has sent the same message again. Carry on with it."


class Conversation:
    def __init__(self, history: Sequence[Message] = (), on_change: HistoryListener | None = None) -> None:
        self.history = list(history)
        self.start = len(history)
        """The position of the running turn's input."""
        self.follows_failure = False
        """The previous turn got no whole answer, and this one has had none yet."""
        self.new_context: str | None = None
        """It is recorded with the next input or result."""
        self._withheld: list[Withheld] = []
        """These are recorded with the next message."""
        self._on_change = on_change

    def input_for(self, content: Content, *, after_error: bool) -> UserMessage:
        """The message that begins a new turn. A resend does not put the question to the model twice."""
        asked = self._last_input()
        since = self.history[asked + 1 :]
        self.follows_failure = bool(self.history) and (after_error or not _is_answer(self.history[-1]))
        message = UserMessage(content)
        if model_view.split_context(message)[1] is not None:
            message = with_field(message, CONTEXT, None)  # The user's own words only look like a context.
        if asked < 0 or (since and not after_error):
            return message
        if as_parts(model_view.split_context(self.history[asked])[0].content) != as_parts(content):
            return message
        if any(isinstance(earlier, ToolMessage) for earlier in since):
            return note(_TRY_AGAIN)  # Tools have run for it, and the model must see that they have.
        self.withhold(Withheld(position, "resent") for position in range(asked, len(self.history)))
        return message

    def resume(self) -> None:
        """The running turn began before this history was loaded."""
        self.start = max(self._last_input(), 0)

    @property
    def expects_refusal(self) -> bool:
        """Whether the provider filtered the last answer, or broke off the last two. One break is common."""
        stops = [field_of(m, REFUSED) for m in self.history if isinstance(m, AssistantMessage)][-2:]
        return stops[-1:] == ["content_filter"] or (len(stops) == 2 and all(stops))

    def withhold(self, parts: Iterable[Withheld]) -> None:
        self._withheld += parts

    def record(self, message: Message) -> None:
        if self.new_context is not None and not isinstance(message, AssistantMessage):
            context, self.new_context = self.new_context, None
            if context != self._context():
                message = with_field(message, CONTEXT, context)
        if self._withheld:
            message, self._withheld = with_field(message, WITHHELD, self._withheld), []
        self.history.append(message)
        if self._on_change:
            self._on_change([message], False)

    def edit_call(self, call_id: str, args: JsonObject) -> None:
        """The listener is not told, because the host made this change and knows of it."""
        replace_arguments(self.history, call_id, encode(args).decode())

    def replace(self, history: list[Message], start: int) -> None:
        """`history` is made of resolved messages."""
        self.history, self.start, self._withheld = history, start, []
        if self._on_change:
            self._on_change(history, True)

    def resolved(self, model: str, without: Iterable[Withheld] = ()) -> list[Message]:
        return model_view.resolve(self.history, model, [*self._withheld, *without])

    def for_model(self, model: str, without: Iterable[Withheld] = ()) -> list[Message]:
        return sanitize([model_view.render(message) for message in self.resolved(model, without)])

    def _context(self) -> str:
        contexts = (model_view.split_context(message)[1] for message in reversed(self.history))
        return next((context for context in contexts if context is not None), "")

    def _last_input(self) -> int:
        positions = reversed(range(len(self.history)))
        return next((position for position in positions if is_input(self.history[position])), -1)


def is_input(message: Message) -> bool:
    """Whether a person wrote it."""
    return isinstance(message, UserMessage) and not is_note(message)


def _is_answer(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and not field_of(message, REFUSED)
