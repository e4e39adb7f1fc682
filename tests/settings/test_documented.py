"""`docs/reference/settings.md` lists every setting with its real default, and its examples load."""

import json
import re
from functools import reduce
from pathlib import Path

from turngate.settings import Provider, Settings
from turngate.settings.sources.keys import ANY_NAME, KEYS
from turngate.settings.tables.mcp import McpServer
from turngate.settings.tables.prices import Price
from turngate.settings.tables.webhooks import Webhook

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")


def documented_defaults():
    defaults = {}
    for heading, body in re.findall(r"^## (Top level|`\[.+?\]`)$(.*?)(?=^## |\Z)", PAGE, re.M | re.S):
        table = () if heading == "Top level" else tuple(heading.strip("`[]").split("."))
        for key, default in re.findall(r"^\| `(\w+)` \|(.*?)\|", body, re.M):
            defaults[(*table, key)] = default.strip().strip("`")
    return defaults


def test_every_key_is_listed_with_its_default():
    named = {table: {ANY_NAME: {}} for table in ("runtimes", "agents")}
    values = Settings(**named).model_dump(mode="json")
    values["providers"][ANY_NAME] = Provider().model_dump(mode="json")
    values["providers"][ANY_NAME]["prices"][ANY_NAME] = Price.model_construct().model_dump(mode="json")
    values["mcp"][ANY_NAME] = McpServer.model_construct().model_dump(mode="json")
    values["webhooks"] = Webhook.model_construct().model_dump(mode="json")
    documented = documented_defaults()
    assert set(documented) == set(KEYS)
    for path, text in documented.items():
        default = reduce(dict.get, path, values)
        assert (json.loads(text) if text else None) == (None if default in ("", [], {}) else default), path


def test_the_examples_load(load):
    examples = re.findall(r"```toml\n(.*?)```", PAGE, re.S)
    assert examples
    for example in examples:
        assert load(example, {"MAIN_KEY": "key"}) != Settings()
