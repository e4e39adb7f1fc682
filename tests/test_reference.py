"""The parts of the reference that `scripts/reference` generates are current."""

import re
import runpy

import pytest

from tests.support.manual import ROOT

FOLDER = ROOT / "docs" / "reference"


@pytest.mark.parametrize("name", ["settings.md", "events.md", "errors.md", "command-line.md"])
def test_the_page_says_what_the_code_says(name):
    script = runpy.run_path(str(ROOT / "scripts" / "reference"))
    text = (FOLDER / name).read_text(encoding="utf-8")
    assert script["GENERATED"].search(text)
    assert script["regenerated"](FOLDER / name) == text, "run: .venv/bin/python scripts/reference"
    described = text.rpartition("## Top level")[2]  # A known provider's row may end with an empty cell.
    assert re.findall(r"^\| `.* \| \|$", described, re.M) == [], "these rows have no description"
