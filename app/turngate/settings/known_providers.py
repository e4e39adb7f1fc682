"""The providers that need no `base_url`. To add one, add its line here."""

from typing import NamedTuple

from turngate.protocol.models.routing import OLLAMA


class KnownProvider(NamedTuple):
    base_url: str
    key_variable: str | None
    address_variable: str | None = None
    """The variable with which the vendor's own tools are pointed at another address."""
    api: str = "openai"

    def api_at(self, base_url: str) -> str:
        """Many servers take OpenAI's name and variables, and most of those speak only chat completions."""
        return "openai" if self.api == "responses" and base_url.lower() != self.base_url else self.api


KNOWN_PROVIDERS = {
    "openai": KnownProvider(
        "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", api="responses"
    ),
    "anthropic": KnownProvider(
        "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", api="anthropic"
    ),
    "gemini": KnownProvider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "mistral": KnownProvider("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "groq": KnownProvider("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "deepseek": KnownProvider("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "openrouter": KnownProvider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "together": KnownProvider("https://api.together.ai/v1", "TOGETHER_API_KEY"),
    "xai": KnownProvider("https://api.x.ai/v1", "XAI_API_KEY"),
    OLLAMA: KnownProvider("http://127.0.0.1:11434/v1", None, "OLLAMA_HOST"),
}
