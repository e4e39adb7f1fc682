"""Finds the parts of a history that a provider refuses, by asking it. The words of its errors are not read.

The search starts from a request with every earlier message withheld, and puts groups of them back. A group
that the provider refuses is halved. The result stands only if the provider then takes the history without
those parts and still refuses it with them, so a refusal that comes and goes costs nothing.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from turngate.protocol.conversation.messages import CONTEXT, AssistantMessage, Message, field_of
from turngate.protocol.conversation.parts import media_of
from turngate.runtime.agent.model_view import REFUSED, Withheld
from turngate.runtime.providers.errors import ProviderError

MAX_GROUPS = 24
"""Groups that one search tries to put back. The rest stays withheld. Four more requests check the result."""
_NOT_ABOUT_CONTENT = (401, 402, 408, 429, 502, 503, 504, 529)

Accepts = Callable[[Sequence[Withheld]], Awaitable[bool]]
"""Tells whether the provider answers the conversation without these parts."""


def may_be_about_content(error: ProviderError) -> bool:
    """Servers refuse content with nearly any status: OpenRouter with 404, and llama.cpp with 500."""
    unreachable = error.retryable and error.status is None and not error.code
    return not unreachable and error.status not in _NOT_ABOUT_CONTENT


async def find_refused(earlier: Sequence[Message], model: str, accepts: Accepts) -> list[Withheld] | None:
    """What to withhold of the resolved messages before the input, or None if withholding does not help."""
    groups = deque(group for group in _suspects(earlier, model) if group)
    withheld = [part for group in groups for part in group]
    if not withheld or not await accepts(withheld):
        return None
    if await accepts(()):
        return []  # The refusal has passed, or it is about a setting, which a probe does not have.
    for _ in range(MAX_GROUPS):
        if not groups:
            break
        group = groups.popleft()
        restored = set(group)
        fewer = [part for part in withheld if part not in restored]
        if await accepts(fewer):
            withheld = fewer
        elif half := len(group) // 2:
            groups += group[half:], group[:half]
    if withheld and not await accepts(withheld):
        return None
    return withheld if withheld and not await accepts(()) else []


def _suspects(earlier: Sequence[Message], model: str) -> list[list[Withheld]]:
    """Everything that could be withheld, in groups, with the least likely cause first."""
    answers = (
        i for i, m in enumerate(earlier) if isinstance(m, AssistantMessage) and not field_of(m, REFUSED)
    )
    last_answer = max(answers, default=-1)
    texts = [
        Withheld(i, "text")
        for i, message in enumerate(earlier)
        if (message.parts if isinstance(message, AssistantMessage) else message.content)
    ]
    return [
        [part for part in texts if part.position <= last_answer],
        [part for part in texts if part.position > last_answer],
        [Withheld(i, "context") for i, message in enumerate(earlier) if field_of(message, CONTEXT)],
        [Withheld(i, "images", model) for i, message in enumerate(earlier) if media_of(message.content)],
    ]
