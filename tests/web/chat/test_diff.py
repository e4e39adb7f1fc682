"""The diff in which an agent's edit is shown."""

import json
import random
from pathlib import Path

import turngate
from tests.support import node

DIFF = Path(turngate.__file__).parent / "web" / "client" / "chat" / "views" / "diff.js"


def diff_runs(pairs, folder):
    (folder / "pairs.json").write_text(json.dumps(pairs))
    script = f"""import {{ diffRuns }} from "{DIFF.as_uri()}";
        import {{ readFileSync }} from "node:fs";
        const pairs = JSON.parse(readFileSync("pairs.json"));
        console.log(JSON.stringify(pairs.map((pair) => diffRuns(...pair))));"""
    return json.loads(node.run("node", "--input-type=module", "--eval", script, cwd=folder))


def side(runs, signs):
    return "".join(line for sign, lines in runs if sign in signs for line in lines)


def test_a_diff_gives_back_both_texts_and_marks_only_what_changed(tmp_path):
    pick = random.Random(1)
    texts = [
        "".join(pick.choices(["a\n", "b\n", "\n", "c\r\n", "d"], k=pick.randrange(8))) for _ in range(2000)
    ]
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    huge = ["".join(f"{name}{number}\n" for number in range(2000)) for name in "ab"]

    *results, created, two_changes = diff_runs(
        [*pairs, huge, [None, "a"], ["a\nb\nc\n", "x\nb\ny\n"]], tmp_path
    )

    for (old, new), runs in zip([*pairs, huge], results, strict=True):
        if all(sign for sign, _ in runs):
            assert (side(runs, ("-", " ")), side(runs, ("+", " "))) == (old, new)
    assert created == [["+", ["a"]]]
    assert [sign for sign, _ in two_changes] == ["-", "+", " ", "-", "+"]
