"""Turns text into search terms, alike for every database, letter case and script.

A term is a digest of a word, so that the index holds no text that an erasure could leave behind. Scripts that
do not set words apart give a term for each character and for each pair of neighbours.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import blake2b
from itertools import pairwise

MAX_WORD_LENGTH = 64
"""A longer word is known by its start."""
_TERM_BYTES = 6

_UNSPACED = (
    "\u0e00-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3"  # Thai, Lao, Tibetan, Myanmar, Khmer
    "\u3005-\u3007\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U000323af"  # kana, Han
    "\uac00-\ud7a3"  # Hangul, whose words carry their particles
    "\u2600-\u27bf\U0001f300-\U0001faff"  # emoji
)
# Accents, the vowel marks of Hebrew and Arabic, and invisible characters.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f\u0670\u0640"
    "\u00ad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]"
)


@cache
def _runs() -> re.Pattern[str]:
    """`\\w` leaves out the vowel signs of Indian scripts, which are part of their words."""
    marks = "".join(c for c in map(chr, range(0x900, 0xE00)) if unicodedata.category(c).startswith("M"))
    return re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{marks}])+)")


def _split(text: str) -> list[tuple[str, str]]:
    """Pairs of (a run of a script without spaces, a word), in which one of the two is empty."""
    folded = unicodedata.normalize("NFKD", text).casefold().replace("\u0131", "i")
    return _runs().findall(unicodedata.normalize("NFC", _IGNORED.sub("", folded)))


def _words(text: str) -> Iterator[str]:
    for unspaced, word in _split(text):
        if word:
            yield word[:MAX_WORD_LENGTH]
        else:
            yield from unspaced
            yield from map("".join, pairwise(unspaced))


def _digests(words: Iterable[str]) -> list[str]:
    return [blake2b(word.encode(), digest_size=_TERM_BYTES).hexdigest() for word in words]


def message_terms(text: str) -> list[str]:
    return _digests(set(_words(" ".join(set(text.split())))))


def title_terms(title: str) -> list[str]:
    """A title is also found by the start of any of its words."""
    return _digests({word[:end] for word in _words(title) for end in range(min(len(word), 2), len(word) + 1)})


def query_terms(query: str) -> list[str]:
    """What a session must have to match. The longest words, which are most likely rare, come first."""
    words: list[str] = []
    for unspaced, word in _split(query):
        words += (
            map("".join, pairwise(unspaced)) if len(unspaced) > 1 else [unspaced or word[:MAX_WORD_LENGTH]]
        )
    return _digests(sorted(dict.fromkeys(words), key=len, reverse=True))
