"""The chat's Markdown, against markdown-it."""

import json

import pytest

from tests.support import node


def differences(*arguments):
    node.node_modules()
    return json.loads(node.run("node", "--max-old-space-size=512", "markdown.mjs", *arguments))


@pytest.fixture
def compare(tmp_path):
    def compare(texts, mode="cases"):
        (tmp_path / "cases.json").write_text(json.dumps(texts))
        return differences(mode, tmp_path / "cases.json")

    return compare


@pytest.mark.parametrize("kind", ["documents", "spans", "noise"])
def test_generated_text_is_shown_as_markdown_it_shows_it_or_at_least_safely(kind):
    assert differences(kind, "1", "1000") == []


def test_what_models_write_is_shown_as_markdown_it_shows_it(compare):
    texts = [
        "[Rust](https://a.test/Rust_(language)) [a [b] c](/u) [**bold** `code`](/u 'A title')",
        "[one](/1) and [two [three](/3)](/2) [x](javascript:alert(1)) [y](<JAVASCRIPT:alert(1)>)",
        "Name | Age\n:-- | --:\nAnn | 3\nBob\n\nText",
        "Before\n| a | b |\n|---|---|\n| 1 | 2 |\n# After",
        "1. one\n\n2. two\n\n   more\n3. three\n   - nested\n\n     ```py\n     x = 1\n     ```",
        "***both*** __strong__ \\*plain\\* snake_case_name 2 * 3 * 4 ~~gone~~ ~5 &copy; &#x1F600;",
        "# One\n## Two\n###### Six\n####### Seven\n#hashtag",
        "> quoted\nlazy\n> - item\n\n    code\n\n\n    more\n\ntext",
        "-\ttab\n\t- nested\r\n\r\n\t\t\tcode\r",
        "The year was\n1984. It rained.\n- a\n-\n- c\n***",
        "```js\nunfinished(",
    ]
    assert compare(texts) == []


def test_an_image_is_a_link_where_markdown_it_loads_it(compare):
    [found] = compare(["![chart](https://a.test/c.png)"])
    assert ("<img" in found["expected"], found["got"].startswith('<p><a href="https://a.test/c.png"')) == (
        True,
        True,
    )


def test_marks_at_the_end_of_a_links_text_are_paired_as_commonmark_says(compare):
    """Before a `]` they could also open, so 3 or 6 of them make no pair. markdown-it differs there."""
    found = compare(["[ _.&lt;__](/u)", "[ ____&lt;__](/u)", "[ **_(_****](/u)", "[ **(a)**](/u)"])
    assert {each["got"] for each in found} == {
        f'<p><a href="/u"> {text}</a></p>' for text in ("_.&lt;__", "____&lt;__", "**<em>(</em>****")
    }


def test_deep_or_unclosed_marks_exhaust_neither_stack_nor_memory(compare):
    repeated = [
        "> ",
        "- ",
        "*",
        "*a ",
        "_a* ",
        "[",
        "![",
        "[a](",
        "[a](<",
        '[a](b "',
        "`a`` ",
        "<a",
        "http://",
        "\\",
        " ",
    ]
    texts = [piece * 20_000 + "a" + piece * 20_000 for piece in repeated]
    texts += ["![" * 20_000 + "a" + "](b)" * 20_000, "|a" * 64 + "\n" + "|-" * 64 + "\n" + "a\n" * 100_000]
    texts.append("http://@[" * 200_000)  # Searched anew from each scheme, this takes minutes.
    assert compare(texts, "survive") == []
