"""The examples of `docs/guides/models.md`, each against a scripted server at its own kind of address."""

import re
import tomllib
from pathlib import Path

import pytest

from turngate.runtime.config import RuntimeConfig
from turngate.settings import Catalog, Settings

GUIDE = (Path(__file__).parents[3] / "docs" / "guides" / "models.md").read_text()
EXAMPLES = re.findall(r"```toml\n([^`]*?\[providers\.[^`]*)```", GUIDE)
ADDRESSES = [
    ("/openai/v1/responses", ""),
    ("/openai/deployments/gpt-4o/chat/completions", "api-version=2024-10-21"),
    ("/v1/chat/completions", ""),
    ("/v1/chat/completions", ""),
]


@pytest.mark.parametrize(("example", "address"), list(zip(EXAMPLES, ADDRESSES, strict=True)), ids=range(4))
async def test_an_example_gets_an_answer(direct, example, address):
    here = re.sub(r"https?://[^/]+", direct.server.url.removesuffix("/v1"), example)
    values = tomllib.loads(here.replace("api_key_env", "api_key"))
    ((direct.server.vendor, table),) = values["providers"].items()
    config = RuntimeConfig(Catalog(Settings.model_validate(values)).export())
    direct.reply("It works.")
    assert (await direct.ask(to=config.endpoint(config.default_model))).text == "It works."
    (sent,) = direct.server.requests
    assert (sent.path, sent.query) == address
    assert sent.headers.get("api-key") == (table["api_key"] if sent.query else None)
    assert sent.headers.items() >= {(name.lower(), value) for name, value in table.get("headers", {}).items()}
    assert sent.body.items() >= table.get("extra_body", {}).items()
