"""A preset's model settings and fallback models."""

import pytest

from turngate.settings import Settings

PROVIDERS = {"small": {"base_url": "http://127.0.0.1:1/v1", "max_output_tokens": 50}}


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        ({"model_settings": {"top_p": 0}}, "top_p"),
        ({"model_settings": {"tool_choice": {"tool": "a"}}}, "tool_choice"),
        ({"fallback_models": ["nowhere/m"]}, "agents.a.fallback_models"),
        ({"fallback_models": "small/m", "model_settings": {"max_output_tokens": 51}}, "maxOutputTokens"),
        ({"runtime": "jan", "model_settings": {"temperature": 0}}, "agents.a.model_settings"),
    ],
)
def test_what_cannot_be_applied_stops_start_up_by_name(agent, named):
    with pytest.raises(ValueError, match=named):
        Settings(providers=PROVIDERS, runtimes={"default": {}, "jan": {"kind": "jan"}}, agents={"a": agent})
