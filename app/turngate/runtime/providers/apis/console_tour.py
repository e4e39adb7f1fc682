"""What `demo/echo` says to the console's suggestions, which are in web/console/chat/suggestions.js."""

import json
from collections.abc import Collection
from typing import NamedTuple

from turngate.protocol.conversation.messages import Message, ToolMessage
from turngate.protocol.conversation.parts import text_of
from turngate.protocol.tools import advertised_name

SECONDS_PER_WORD = 0.05
"""Slow enough to read along, and to reload the page in mid-answer."""


class Line(NamedTuple):
    """What the model says in one round, and the tool that it then calls."""

    text: str
    tool: str = ""
    arguments: str = ""


_CONSOLE_TOOLS = frozenset(map(advertised_name, ("draw", "set_theme", "read_clock")))
_SUNSET = {
    "background": "#ffd9a8",
    "shapes": [
        {"shape": "circle", "x": 240, "y": 190, "radius": 130, "color": "#ffbf8a"},
        {"shape": "circle", "x": 240, "y": 190, "radius": 80, "color": "#f4694b"},
        {"shape": "rect", "x": 0, "y": 200, "width": 480, "color": "#0b7a6b"},
        *(
            {"shape": "line", "x": 240 - half, "y": y, "toX": 240 + half, "color": "#ffbf8a"}
            for half, y in ((70, 218), (46, 238), (22, 258))
        ),
    ],
}
_LONG_ANSWER = """\
**Reload this page now**, while I am still writing. I will go on without you.

Here is why nothing is lost:

1. The turn runs in the gateway, and not in your browser. It does not stop when the page goes away.
2. Each word is stored before it is sent, with a number that counts up through the session.
3. A page that comes back reads what is stored, and then follows from the last number that it has.

The same holds when a phone goes to sleep, when a train enters a tunnel, or when you open this \
session in a second tab. Even a call that waits for your approval is still there when you return.

You can see those numbers in the inspector, under **Events**. If you did reload, look back over this \
answer: no word is missing, and none came twice."""

_SCENES = {
    "Draw a sunset over the sea.": (
        Line("I'll paint it with this page's `draw` tool.", "draw", json.dumps(_SUNSET)),
        "Here it is. The tool ran in your browser, and sent the picture back to me.",
    ),
    **{
        f"Switch this page to its {theme} theme.": (
            Line("That changes your page, so you get to decide.", "set_theme", json.dumps({"theme": theme})),
            "{result} The tool ran only after you allowed it.",
        )
        for theme in ("light", "dark")
    },
    "What time is it where I am?": (
        Line("Only your device knows, so I'll ask it.", "read_clock"),
        "Your device says that it is {result}.",
    ),
    "What happens if I reload while you answer?": (Line(_LONG_ANSWER), ""),
}
"""By prompt: the first round, and what is said of its call's result."""


def tour_line(prompt: str, last: Message, tool_names: Collection[str]) -> Line | None:
    """None unless `prompt` is a suggestion, in a session that has the console's tools."""
    if prompt not in _SCENES or not _CONSOLE_TOOLS.issubset(tool_names):
        return None
    opening, closing = _SCENES[prompt]
    if not isinstance(last, ToolMessage):
        return opening
    if last.is_error:
        return Line("The call did not go through, so I'll leave it at that.")
    return Line(closing.format(result=text_of(last.content)))
