"""The speed benchmarks still run. At this size their figures mean nothing, and none is judged."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.speed.report import target_table, work_table
from tests.support.needs import need


def test_the_works_run_on_every_server_and_are_held_to_their_targets(tmp_path):
    need(shutil.which("websocketd") and shutil.which("node"), "websocketd or Node is not installed")
    need(bool(find_spec("pydantic_ai")), "run scripts/setup frameworks")
    # The rest differ from one of these only in size or in their client.
    works = ["frameworks", "burst-websockets", "200", "tools", "idle", "first", "growth", "scheduled"]
    options = ["--trial", "--soak=1", f"--chart={tmp_path}/chart.svg"]
    command = [sys.executable, "-m", "benchmarks.speed", *works, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert {line.partition(":")[0].removeprefix("| ") for line in lines if "≤" in line} == set(works)
    assert any(line.startswith("soak") for line in lines)
    labels = [text.text for text in ElementTree.parse(tmp_path / "chart.svg").iter()]
    servers = {"Turngate": 4, "websocketd": 3, "textbook": 3, "AI SDK": 1, "Pydantic AI": 1}
    assert {server: labels.count(server) for server in servers} == servers


def test_tables_give_medians_with_their_spread_and_compare_with_the_cheaper_framework():
    cpu = {"Turngate": (100, 300, 120), "AI SDK": (500, 600, 400), "Pydantic AI": (900, 900, 900)}
    rounds = {server: [{"CPU µs": value} for value in values] for server, values in cpu.items()}

    assert "| CPU µs | 120 (100 to 300) | 500 (400 to 600) | 900 |" in work_table("frameworks", rounds)
    assert "| 0.24 (0.20 to 0.50) | ≤ 0.35 | met |" in target_table({"frameworks": rounds}, 3)
