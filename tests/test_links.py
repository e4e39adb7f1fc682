"""Links between the README, the docs and the examples lead somewhere."""

import functools
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.manual import ROOT, read

PAGES = [
    page for pattern in ("*.md", "docs/**/*.md", "examples/README.md") for page in sorted(ROOT.glob(pattern))
]
SOURCE = ROOT / "app" / "turngate"
_parse = MarkdownIt().enable("table").parse


def links(page):
    """Each link or image that stays in the repository, as its file and its anchor."""
    for token in (child for block in _parse(read(page)) for child in block.children or ()):
        address = urlsplit(token.attrGet("href") or token.attrGet("src") or "")
        if not address.scheme and (address.path or address.fragment):
            target = page.parent / unquote(address.path) if address.path else page
            yield target.resolve(), unquote(address.fragment)


@functools.cache
def anchors(page):
    """As GitHub makes them from headings."""
    blocks = _parse(read(page))
    headings = [blocks[index + 1] for index, block in enumerate(blocks) if block.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]
    assert not broken, ", ".join(broken)


def test_the_manuals_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index, *(target for target, _ in links(index))}
    assert [page.name for page in ROOT.glob("docs/**/*.md") if page not in listed] == []


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"`([\w/]+(?:/|\.py))`", read("docs/architecture.md"))
    assert len(named) > 50
    assert [name for name in named if not any((base / name).exists() for base in (SOURCE, ROOT))] == []
