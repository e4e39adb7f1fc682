"""The README and the pages under `docs/`, for tests that run what they show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language, *, after=""):
    """The page's code blocks in that language, from the line `after` on."""
    text = read(page)
    start = text.index(f"\n{after}\n") if after else 0
    return [code for found, code in FENCED.findall(text, start) if found == language]
