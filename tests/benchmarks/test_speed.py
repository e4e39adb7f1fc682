"""The speed benchmarks still run. At this size their figures mean nothing, and none is judged."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.support.needs import need


def test_every_work_runs_on_every_relay_and_is_held_to_its_targets(tmp_path):
    need(shutil.which("websocketd"), "websocketd is not installed")
    works = ["burst", "200", "1000", "tools", "idle", "first", "path", "growth", "scheduled"]
    options = ["--rounds=1", "--scale=0.05", "--soak=1", f"--chart={tmp_path}/chart.svg"]
    command = [sys.executable, "-m", "benchmarks.speed", *works, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert {line.partition(":")[0] for line in lines if " at most " in line} == set(works)
    assert sum(line.startswith("soak") for line in lines) >= 1
    labels = [text.text for text in ElementTree.parse(tmp_path / "chart.svg").iter()]
    assert labels.count("Turngate") == labels.count("websocketd") == labels.count("textbook") == 6
