"""Each file in `conversations` has a log and the messages that it gives. Both reducers must pass them all."""

import json
from pathlib import Path

import pytest

from tests.support import node
from turngate.protocol.conversation.reducer import TurnReducer
from turngate.protocol.conversation.transcript import MAY_HAVE_RUN, LoggedCall
from turngate.protocol.frames import decode_event
from turngate.protocol.jsonio import encode
from turngate.protocol.log_events import SessionForked, SessionReset, SessionTruncated, TurnStarted

FOLDER = Path(__file__).parent / "conversations"
CASES = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}

SCRIPT = """
import { readFileSync } from "node:fs";
import { Transcript } from "./session/transcript.js";
const shown = process.argv.slice(1).map((path) => {
  const { events, messages } = JSON.parse(readFileSync(path));
  const [live, loaded] = [new Transcript(), new Transcript()];
  for (const event of events) live.apply(event);
  loaded.load({ messages });
  return { live: live.messages, loaded: loaded.messages };
});
console.log(JSON.stringify(shown));
"""


def log_of(name):
    return [decode_event(encode(frame)) for frame in CASES[name]["events"]]


def reduce(log, turn_id="a"):
    reducer = TurnReducer(turn_id)
    for event in log:
        reducer.apply(event)
    return reducer


def without(messages, *keys):
    return [{key: value for key, value in message.items() if key not in keys} for message in messages]


@pytest.mark.parametrize("name", CASES)
def test_the_python_reducer(name):
    """In a gateway the session's records choose the turns, as this loop does; `tests/sessions` tests that."""
    log, messages = log_of(name), []
    for event in log:
        if isinstance(event, TurnStarted):
            messages += reduce(log, event.turn_id).messages(event.seq)
        elif isinstance(event, SessionForked | SessionReset):
            messages = list(getattr(event, "messages", ()))
        elif isinstance(event, SessionTruncated):
            del messages[[message["turnId"] for message in messages].index(event.before_turn_id) :]
    assert without(json.loads(encode(messages)), "id", "createdAt") == CASES[name]["messages"]


@pytest.fixture(scope="module")
def shown_in_a_page():
    paths = [FOLDER / f"{name}.json" for name in CASES]
    output = node.run("node", "--input-type=module", "--eval", SCRIPT, *paths, cwd=node.CLIENT)
    return dict(zip(CASES, json.loads(output), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_the_javascript_reducer_shows_what_a_reload_would(shown_in_a_page, name):
    live, loaded = shown_in_a_page[name]["live"], shown_in_a_page[name]["loaded"]
    assert without(live, "id") == without(loaded, "id")
    assert len(live) == sum(message["role"] != "tool" for message in CASES[name]["messages"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("approval", [("a-7", "click", "ok", False)]),
        (
            "denial",
            [("a-6", "click", "The call was not approved.", True), ("a-9", "missing", "unknown tool", False)],
        ),
        (
            "subagent",
            [("a-9", "click", "theirs", False), ("a-14", "click", "The call ended with no result.", False)],
        ),
        (
            "unknown-outcome",
            [
                ("a-8", "click", "ok", False),
                ("a-10", "click", "broken", False),
                ("a-12", "click", MAY_HAVE_RUN, False),
            ],
        ),
    ],
)
def test_adapters_see_each_call_that_was_requested_or_has_a_result(name, expected):
    calls = [part for part in reduce(log_of(name)).parts if isinstance(part, LoggedCall)]
    assert [(call.id, call.name, call.output.content, call.denied) for call in calls] == expected


@pytest.mark.parametrize(("taken_after", "void"), [(9, False), (11, True)])
def test_a_rewind_says_whether_it_voids_text_that_was_taken(taken_after, void):
    log = log_of("rewind")
    reducer = reduce(log[:taken_after])
    taken = [part.take() for part in reducer.take_changes() if not isinstance(part, LoggedCall)]
    for event in log[taken_after:]:
        reducer.apply(event)
    assert ("void" in taken, reducer.rewound_taken_text) == (void, void)


def test_details_of_no_known_call_are_ignored_when_the_input_was_not_read():
    event = {"type": "tool_details", "id": "unknown", "details": {}}
    frame = {"method": "item/tool_details", "params": {"turnId": "a", "seq": 2, "event": event}}
    assert reduce([decode_event(encode({"jsonrpc": "2.0", **frame}))]).text() == ""
