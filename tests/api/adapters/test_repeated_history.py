"""Bodies that repeat more history than one message may hold."""

import json
import random

import pytest

from tests.api.adapters.test_requests import kind, message, picture, post  # noqa: F401
from turngate.api.middleware import posted_history
from turngate.api.middleware.posted_history import OMITTED, HistoryTrimmer

MIB = 1024 * 1024


def old(number, size):
    return picture("data:image/png;base64," + "A" * size) | {"id": f"old{number}"}


async def test_words_are_answered_after_any_history_but_a_large_message_is_refused(new_chat, post, provider):  # noqa: F811
    chat = await new_chat()
    rows = {"type": "tool-list", "toolCallId": "c", "output": [{"n": n} for n in range(100_000)]}
    history = [*(old(n, 4 * MIB) for n in range(26)), message("assistant", "Nice", "a") | {"parts": [rows]}]

    refused = await post(chat, old(99, 20 * MIB))
    answered = await post(chat, *history, old(99, 20 * MIB), message("user", "words"))

    assert (refused.status_code, "the last message" in refused.json()["detail"]) == (413, True)
    assert (answered.status_code, provider.requests[-1].prompt) == (200, "words")


def trimmed(data, sizes):
    trimmer, at, most = HistoryTrimmer(), 0, 0
    while at < len(data):
        trimmer.write(data[at : (at := at + sizes())])
        most = max(most, trimmer.size)
    return trimmer.getvalue(), most


@pytest.mark.parametrize("seed", range(4))
def test_the_oldest_bulky_values_go_wherever_the_chunks_end(monkeypatch, seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices('ab"\\[]{}:,é\n', k=400))

    def parts():
        return [{"type": "text", "text": text()}, {"type": "tool-x", "output": {"messages": [[text()]]}}]

    messages = [{"id": str(n), "content": text(), "parts": parts()} for n in range(30)]
    body = {"tools": [{"a": {"b": [text()]}}], "context": text(), "messages": messages, "system": text()}
    data = json.dumps(body, indent=seed or None).encode()
    assert trimmed(data, lambda: chance.randint(1, 99))[0] == data

    monkeypatch.setattr(posted_history, "MAX_MESSAGE_BYTES", len(data) // 2)
    result, most = trimmed(data, lambda: chance.randint(1, 99))

    kept = json.loads(result)
    assert most <= len(data) // 2
    assert kept | {"messages": kept["messages"][-3:]} == body | {"messages": messages[-3:]}
    assert [each["id"] for each in kept["messages"]] == [each["id"] for each in messages]
    assert kept["messages"][0]["content"] == kept["messages"][0]["parts"][1]["output"]["type"] == OMITTED
