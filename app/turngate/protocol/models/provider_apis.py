"""The table of the APIs through which models are reached.

To add one, add a line here and a module of the same name in `runtime/providers/apis/`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple


class ProviderApi(NamedTuple):
    jan_name: str | None
    """Jan's `api_type` for it. Chat completions are Jan's default, and have none."""
    oda_name: str
    path: str
    """Where a model is asked."""
    version_path: str = ""
    """The end of the address that people may leave out of `base_url`, as the API's own libraries add it."""

    def root_url(self, base_url: str) -> str:
        return base_url.removesuffix(self.version_path)

    def versioned_url(self, base_url: str) -> str:
        """The address to which an endpoint's name, such as `/models`, is appended."""
        return self.root_url(base_url) + self.version_path

    def url(self, base_url: str, path: str | None = None) -> str:
        """The address of `path`, or else of the API's own. Azure's `?api-version=` stays at the end."""
        base, mark, query = base_url.partition("?")
        return self.versioned_url(base) + (self.path if path is None else path) + mark + query


PROVIDER_APIS: Mapping[str, ProviderApi] = {
    "openai": ProviderApi(None, "openai-completions", "/chat/completions"),
    "responses": ProviderApi("openai-responses", "openai-responses", "/responses"),
    "anthropic": ProviderApi("anthropic", "anthropic-messages", "/messages", version_path="/v1"),
}

if TYPE_CHECKING:
    ApiName = str
else:
    ApiName = Literal[tuple(PROVIDER_APIS)]
