"""Merging model settings, and refusing by name those that a model cannot take."""

import msgspec
import pytest

from turngate.protocol.errors import TurngateError
from turngate.protocol.models.settings import ModelSettings
from turngate.settings import Catalog, Settings

PROVIDERS = {name: {} for name in ("openai", "anthropic", "deepseek", "mistral")} | {
    "capped": {"base_url": "http://127.0.0.1:1/v1", "max_output_tokens": 100},
    "eu": {"base_url": "https://api.mistral.ai/v1"},
}


def check(model, settings):
    catalog = Catalog(Settings.model_validate({"providers": PROVIDERS}))
    catalog.check_model_settings(model, msgspec.convert(settings, ModelSettings))


def test_the_narrower_settings_win_key_by_key():
    wide = ModelSettings(temperature=1, top_p=0.5)
    assert wide | ModelSettings(temperature=0) == ModelSettings(temperature=0, top_p=0.5)


@pytest.mark.parametrize(
    ("model", "settings", "named"),
    [
        ("openai/gpt-4.1", {"reasoningEffort": "low"}, "reasoningEffort"),
        ("openai/gpt-6-astra", {"reasoningEffort": "none"}, "it takes low"),
        ("openai/o3", {"topP": 0.5}, "topP"),
        ("openai/gpt-5.5", {"temperature": 0}, "temperature while it reasons"),
        ("openai/gpt-4.1", {"maxOutputTokens": 5}, "maxOutputTokens of at least 16"),
        ("anthropic/claude-opus-4-7", {"temperature": 0}, "temperature"),
        ("anthropic/claude-haiku-4-5", {"temperature": 1.5}, "at most 1"),
        ("anthropic/claude-haiku-4-5", {"temperature": 1, "topP": 1}, "not both"),
        ("anthropic/claude-haiku-4-5", {"reasoningEffort": "low", "toolChoice": "required"}, "toolChoice"),
        ("anthropic/claude-opus-5-5", {"toolChoice": {"name": "look"}}, "toolChoice"),
        ("deepseek/deepseek-v4-pro", {"toolChoice": "required"}, "toolChoice"),
        ("ollama/qwen3", {"toolChoice": "required"}, "toolChoice"),
        ("eu/any", {"temperature": 2}, "at most 1.5"),
        ("capped/any", {"maxOutputTokens": 101}, "maxOutputTokens of at most 100"),
    ],
)
def test_a_setting_that_a_model_cannot_take_is_refused_by_name(model, settings, named):
    check(model, {})
    with pytest.raises(TurngateError, match=named):
        check(model, settings)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("openai/gpt-5.5", {"temperature": 0, "reasoningEffort": "none"}),
        ("openai/gpt-5.4-mini", {"temperature": 0}),
        ("anthropic/claude-sonnet-4-20250514", {"temperature": 0, "topP": 1, "toolChoice": "required"}),
        ("anthropic/claude-sonnet-4-6", {"temperature": 0}),
        ("deepseek/deepseek-v4-pro", {"toolChoice": "required", "reasoningEffort": "none"}),
        ("capped/unheard-of", {"temperature": 2, "reasoningEffort": "max", "maxOutputTokens": 100}),
    ],
)
def test_other_settings_pass(model, settings):
    assert check(model, settings) is None
