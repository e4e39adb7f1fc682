"""Joining the rest of an answer to what was sent of it."""

import random

import pytest

from turngate.runtime.providers.continuation import OverlapTrimmer, continue_instruction

ANSWERS = [
    "The quick brown fox jumps over the lazy dog.\n\nIt does so daily, and the dog has never once minded.",
    "def f(x):\n    if x:\n        return 1\n\n    return [each for each in range(10) if each % 2]\n",
    "敏捷的棕色狐狸跳过了那只懒狗。" * 2 + "它每天都这样做。而那只狗从来没有介意过。谁也不知道这是为什么。",
    "| a | b |\n| --- | --- |\n" + "| 0 | 0 |\n" * 12,
]


def joined(sent, written, chance, *, prefilled=False):
    trimmer, size = OverlapTrimmer(sent, prefilled=prefilled), chance.choice([1, 3, 1000])
    pieces = [trimmer.add(written[start : start + size]) for start in range(0, len(written), size)]
    return sent + "".join(pieces) + trimmer.flush()


@pytest.mark.parametrize("whole", ANSWERS, ids=["prose", "code", "chinese", "table"])
def test_an_answer_cut_anywhere_is_whole_if_the_model_does_as_it_is_asked(whole):
    chance = random.Random(1)
    for cut in range(1, len(whole) + 1):
        sent = whole[:cut]
        rest = whole[len(sent.rstrip()) :]
        last_words = continue_instruction(sent).partition("\n")[2]
        assert joined(sent, last_words + rest, chance) == whole
        assert joined(sent, rest, chance, prefilled=True) == whole


@pytest.mark.parametrize("begins", ["The quick", "lazy dog", "has never", "never", " once"])
def test_a_model_may_also_start_over_or_repeat_more_or_less_or_nothing(begins):
    whole, chance = ANSWERS[0], random.Random(1)
    for _ in range(10):
        assert joined(whole[: whole.index(" once")], whole[whole.index(begins) :], chance) == whole


def test_words_that_only_begin_like_a_repetition_are_kept():
    assert joined("one two three ", "two more", random.Random(1)) == "one two three two more"
    assert joined("one two three ", "two", random.Random(1)) == "one two three two"
