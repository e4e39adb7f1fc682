import asyncio
import json
import shutil
from pathlib import Path

import pytest

from tests.support.node import NODE_PROJECT, node_modules, run, run_package

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("script", ["ag-ui.mjs", "ai-sdk.mjs"])
def test_a_script_prints_its_tools_result(script, gateway, tmp_path, monkeypatch):
    (tmp_path / "node_modules").symlink_to(node_modules())
    monkeypatch.setenv("GATEWAY_URL", gateway.url)
    monkeypatch.setenv("GATEWAY_TOKEN", asyncio.run(gateway.token("ann")))
    assert run("node", shutil.copy(EXAMPLES / script, tmp_path)) == "HELLO\n"


def test_the_examples_ask_for_the_versions_that_are_tested():
    asked = json.loads((EXAMPLES / "package.json").read_text())["dependencies"]
    tested = json.loads((NODE_PROJECT / "package.json").read_text())["devDependencies"]
    assert asked.items() <= tested.items()


def test_scripts_and_pages_are_formatted():
    files = ("examples/**/*.{mjs,html}", "tests/node/pages")
    run_package("prettier", "--config", "tests/web/prettier.json", "--list-different", *files, cwd=ROOT)
