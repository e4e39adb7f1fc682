"""The tables of docs/concepts/runtimes.md, from which the suite takes what to expect of each runtime."""

from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/concepts/runtimes.md"
COLUMNS = {
    "builtin": "Built-in",
    "strict": "Jan",
    "oda": "Oda",
    "stock": "Stock Oda",
    "ours": "Stock Oda",
    "basic": "Basic Oda",
}


def _rows(first_heading):
    table = next(
        block for block in PAGE.read_text().split("\n\n") if block.startswith(f"| {first_heading} |")
    )
    headings, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()
    )
    return [dict(zip(headings, row, strict=True)) for row in rows]


def capabilities(runtime):
    answers = {"yes": True, "no": False}
    return {row["Capability"].strip("`"): answers[row[COLUMNS[runtime]]] for row in _rows("Feature")}


def fidelity(runtime, after):
    """`exact` or `recap`, from the row that mentions `after`."""
    [row] = [row for row in _rows("After") if after in row["After"]]
    return row[COLUMNS[runtime]]
